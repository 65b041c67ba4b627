executable(
  'space-ingress',
  'certificate.c',
  'connection.c',
  'http2.c',
  'main.c',
  'stream.c',
  dependencies: [lib_daemon, lib_http, lib_net, dependency('libnghttp2', version: '>= 1.60')],
  install: true,
  install_dir: program_directory,
)
