admin_dependencies = [lib_firstboot, lib_daemon, lib_netpolicy]

# Apart from main.c, so that the unit tests can link it.
lib_admin = declare_dependency(
  link_with: static_library(
    'admin',
    'diagnostics.c',
    'jobs.c',
    'methods.c',
    'settings.c',
    'container/derive.c',
    'container/enrol.c',
    'container/entry.c',
    'container/kubernetes.c',
    'container/lifecycle.c',
    'container/pool.c',
    'rack/admit.c',
    'rack/backup.c',
    'rack/export.c',
    'rack/found.c',
    'rack/join.c',
    'rack/outside.c',
    'rack/promote.c',
    'rack/provision.c',
    'rack/sql.c',
    'rack/standby.c',
    'selftest/fixture.c',
    'selftest/jails.c',
    'selftest/selftest.c',
    dependencies: admin_dependencies,
  ),
  dependencies: admin_dependencies,
)

executable('space-admin', 'main.c', dependencies: lib_admin, install: true, install_dir: program_directory)
