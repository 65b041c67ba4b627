# Static archives: a program takes only the objects that it uses, and only the shared libraries that those need.

base_archive = static_library(
  'base',
  'base/buffer.c',
  'base/clock.c',
  'base/cmdline.c',
  'base/encoding.c',
  'base/fault.c',
  'base/file.c',
  'base/json.c',
  'base/log.c',
  'base/metrics.c',
  'base/peer.c',
  'base/program.c',
  'base/recent.c',
  'base/setting.c',
  'base/text.c',
  'base/uuid.c',
  'base/version.c',
  'agent/protocol.c',
  'egress/http.c',
  'egress/seal.c',
  'host/parcel.c',
  'host/room.c',
  'pki/pair.c',
  'rack/endpoint.c',
  'recipe/dockerfile.c',
  'recipe/expand.c',
  'recipe/words.c',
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
    'egress/sealed.c',
    'ipc/client.c',
    'ipc/server.c',
    'rack/rack.c',
    'store/checkpoint.c',
    'store/event.c',
    'store/key.c',
    'store/policy.c',
    'store/store.c',
    'task/budget.c',
    'task/daemon.c',
    'task/fair_queue.c',
    'task/journal.c',
    'task/keyed.c',
    'task/semaphore.c',
    'task/stopwatch.c',
    'task/task.c',
    'task/thread.c',
    dependencies: daemon_dependencies,
  ),
  dependencies: daemon_dependencies,
)

lib_service = declare_dependency(
  link_with: static_library(
    'service',
    'service/channel.c',
    'service/checkpoints.c',
    'service/create.c',
    'service/credentials.c',
    'service/egress.c',
    'service/follow.c',
    'service/gate.c',
    'service/input.c',
    'service/lease.c',
    'service/lifetime.c',
    'service/placement.c',
    'service/rate.c',
    'service/scopes.c',
    'service/service.c',
    'service/session.c',
    'service/templates.c',
    'service/tokens.c',
    'service/volumes.c',
    dependencies: lib_daemon,
  ),
  dependencies: lib_daemon,
)

settings_dependencies = [lib_base, dependency('inih'), cc.find_library('m')]
lib_settings = declare_dependency(
  link_with: static_library(
    'settings',
    'settings/file.c',
    'settings/settings.c',
    'settings/values.c',
    dependencies: settings_dependencies,
  ),
  dependencies: settings_dependencies,
)

node_dependencies = [lib_settings, libssl]
lib_node = declare_dependency(
  link_with: static_library(
    'node',
    'node/apply.c',
    'node/certificate.c',
    'node/disk.c',
    'node/hardware.c',
    'node/job.c',
    'node/member.c',
    'node/network.c',
    'node/node.c',
    'node/pool.c',
    'node/pool_change.c',
    'node/storage.c',
    'node/volume.c',
    dependencies: node_dependencies,
  ),
  dependencies: node_dependencies,
)

# Not an archive: the agent links libarchive statically, and spacectl does not.
tar_source = files('tar/tar.c')
