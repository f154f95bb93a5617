"""Study files, which state a whole analysis in TOML, and the data files that they name.

`run_study`, in `study_file`, is the way in. `data_table` turns the [data] table into a model,
through `data_file` if it names a file. `by_arm` gathers a file's rows by arm or group, and
`standard_errors` converts variances and intervals.
"""

from bayeskit.study.study_file import run_study
