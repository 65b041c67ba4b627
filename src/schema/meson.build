# The functions, views, triggers and grants of the database. docs/database.md says how to change them.

schema_directory = get_option('datadir') / 'space/schema'

lifecycle_sql = custom_target(
  output: '00-lifecycle.sql',
  command: executable('print-lifecycle', 'print-lifecycle.c', dependencies: lib_model),
  capture: true,
  install: true,
  install_dir: schema_directory,
)

# Each file may use what those above it define. They are installed with numbers, by which space-setup sorts them.
number = 10
foreach file : [
  'basics.sql',
  'locks.sql',
  'idempotency.sql',
  'sandboxes.sql',
  'operations.sql',
  'sessions.sql',
  'volumes.sql',
  'tallies.sql',
  'storage.sql',
  'records.sql',
  'admission.sql',
  'crowding.sql',
  'templates.sql',
  'snapshots.sql',
  'egress.sql',
  'aws-secrets.sql',
  'tokens.sql',
  'keys.sql',
  'caches.sql',
  'events.sql',
  'metering.sql',
  'activity.sql',
  'rack/members.sql',
  'rack/object-store.sql',
  'rack/backups.sql',
  'rack/placement.sql',
  'rack/moving.sql',
  'rack/fencing.sql',
  'rack/pods.sql',
  'creates.sql',
  'organizations.sql',
  'earlier-releases.sql',
  'retired.sql',
  'grants.sql',
]
  install_data(file, rename: '@0@-@1@'.format(number, file.replace('/', '-')), install_dir: schema_directory)
  number += 1
endforeach

install_data('revision', install_dir: schema_directory)
