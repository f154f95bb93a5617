"""Study files, which state a whole analysis in TOML, and the data files that they name.

`study_file.run_study` is the way in. `data_table` turns its [data] table into a model, through
`data_file` if that names a file. `by_arm` gathers a file's rows by arm or group, and
`standard_errors` converts variances and intervals.
"""
