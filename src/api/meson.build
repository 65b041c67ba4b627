# Only so that Meson runs again when the file changes.
configure_file(input: 'schemas.json', output: 'schemas.json', copy: true)
configure_file(input: 'e2b/schemas.json', output: 'e2b-schemas.json', copy: true)

# The compiler does not report the files that schema.c embeds, so their hashes go on the command line.
api_schemas = static_library(
  'api-schemas',
  'router/schema.c',
  c_args: [
    '-DSCHEMAS_PATH="@0@"'.format(meson.current_source_dir() / 'schemas.json'),
    '-DE2B_SCHEMAS_PATH="@0@"'.format(meson.current_source_dir() / 'e2b/schemas.json'),
    '-DSCHEMAS_HASH=_' + import('fs').hash('schemas.json', 'sha256') + import('fs').hash('e2b/schemas.json', 'sha256'),
  ],
  dependencies: lib_base,
)

api_sources = files('console.c', 'dispatch.c')
subdir('e2b')
subdir('mcp')
subdir('native')
subdir('proxy')
subdir('router')
subdir('transfer')

# Apart from main.c, so that the unit tests and the fuzzers can link it.
api_dependencies = [lib_http, lib_net, lib_service, dependency('zlib'), cc.find_library('wslay')]
lib_api = declare_dependency(
  link_with: [static_library('api', api_sources, dependencies: api_dependencies), api_schemas],
  dependencies: api_dependencies,
)

executable('space-api', 'main.c', dependencies: lib_api, install: true, install_dir: program_directory)

install_data('mcp/tools.json', rename: 'mcp-tools.json', install_dir: get_option('datadir') / 'space')
