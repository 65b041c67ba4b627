prepare_database = executable('prepare-database', 'prepare-database.c', dependencies: lib_admin)

# All that tests/sql needs built.
alias_target('database', space_setup, lifecycle_sql, prepare_database)
