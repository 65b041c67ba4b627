# Built only on request, by the evaluation. It is static, since Firecracker's jail has no libraries.
executable(
  'intruder',
  'intruder.c',
  meson.project_source_root() / 'src/gateway/seccomp.c',
  include_directories: sources,
  link_args: ['-static-pie'],
  build_by_default: false,
)
