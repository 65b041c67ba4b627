# Static archives: a program takes only the objects that it uses, and only the shared libraries that those need.

base_archive = static_library(
  'base',
  'base/buffer.c',
  'base/clock.c',
  'base/encoding.c',
  'base/fault.c',
  'base/file.c',
  'base/json.c',
  'base/log.c',
  'base/setting.c',
  'base/text.c',
  'base/uuid.c',
  'agent/protocol.c',
  include_directories: sources,
  dependencies: [jansson.partial_dependency(compile_args: true), libcrypto.partial_dependency(compile_args: true)],
)
lib_base = declare_dependency(link_with: base_archive, include_directories: sources, dependencies: [jansson, libcrypto])

daemon_dependencies = [lib_base, libsystemd, dependency('libpq')]
lib_daemon = declare_dependency(
  link_with: static_library(
    'daemon',
    'agent/client.c',
    'db/connection.c',
    'db/db.c',
    'ipc/client.c',
    'ipc/server.c',
    'store/key.c',
    'store/policy.c',
    'store/store.c',
    'task/daemon.c',
    'task/keyed.c',
    'task/task.c',
    dependencies: daemon_dependencies,
  ),
  dependencies: daemon_dependencies,
)
