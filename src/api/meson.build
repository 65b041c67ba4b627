api_sources = files('console.c', 'dispatch.c')
subdir('e2b')
subdir('mcp')
subdir('native')
subdir('proxy')
subdir('router')
subdir('schemas')
subdir('transfer')

# Apart from main.c, so that the unit tests and the fuzzers can link it.
api_dependencies = [lib_http, lib_net, lib_service, dependency('zlib'), cc.find_library('wslay')]
lib_api = declare_dependency(
  link_with: static_library('api', api_sources, dependencies: api_dependencies),
  dependencies: api_dependencies,
)

executable('space-api', 'main.c', dependencies: lib_api, install: true, install_dir: program_directory)

install_data('mcp/tools.json', rename: 'mcp-tools.json', install_dir: get_option('datadir') / 'space')
