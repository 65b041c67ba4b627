secrets_answer_source = files('answer.c')

executable(
  'space-secrets',
  secrets_answer_source,
  'main.c',
  dependencies: [lib_egress, lib_ipc, lib_aws],
  install: true,
  install_dir: program_directory,
)
