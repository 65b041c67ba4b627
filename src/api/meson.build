# Only so that Meson runs again when the file changes.
configure_file(input: 'schemas.json', output: 'schemas.json', copy: true)

# What reads requests, apart from the server, so that the unit tests and the fuzzers can link it.
api_parsers = declare_dependency(
  link_with: static_library(
    'api-parsers',
    'native/cursor.c',
    'native/match.c',
    'native/network_policy.c',
    'schema.c',
    # The compiler does not report the file that schema.c embeds, so its hash goes on the command line.
    c_args: [
      '-DSCHEMAS_PATH="@0@"'.format(meson.current_source_dir() / 'schemas.json'),
      '-DSCHEMAS_HASH=_' + import('fs').hash('schemas.json', 'sha256'),
    ],
    dependencies: lib_base,
  ),
  dependencies: lib_daemon,
)

api_http = declare_dependency(
  link_with: static_library('api-http', 'http.c', dependencies: [lib_daemon, dependency('libmicrohttpd', version: '>= 1.0')]),
  dependencies: lib_daemon,
)

executable(
  'space-api',
  'egress.c',
  'follow.c',
  'gate.c',
  'main.c',
  'native/admin.c',
  'native/appliance.c',
  'native/call.c',
  'native/credentials.c',
  'native/dispatch.c',
  'native/egress.c',
  'native/events.c',
  'native/node.c',
  'native/openapi.c',
  'native/operations.c',
  'native/page.c',
  'native/processes.c',
  'native/routes.c',
  'native/sandboxes.c',
  'native/sessions.c',
  'native/sse.c',
  'native/stats.c',
  'service.c',
  'session.c',
  dependencies: [api_parsers, api_http],
  install: true,
  install_dir: program_directory,
)
