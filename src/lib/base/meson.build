base_sources = files(
  'buffer.c',
  'clock.c',
  'cmdline.c',
  'cpus.c',
  'csv.c',
  'encoding.c',
  'fault.c',
  'file.c',
  'json.c',
  'log.c',
  'metrics.c',
  'monitor.c',
  'peer.c',
  'program.c',
  'recent.c',
  'setting.c',
  'text.c',
  'uuid.c',
  'uuid_index.c',
  'version.c',
)

needs = [jansson, libcrypto]
base_archive = static_library('base', base_sources, dependencies: [jansson.partial_dependency(compile_args: true), libcrypto.partial_dependency(compile_args: true)], include_directories: sources)
lib_base = declare_dependency(link_with: base_archive, dependencies: needs, include_directories: sources)
