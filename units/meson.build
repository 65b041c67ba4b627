unit_directory = 'lib/systemd/system'

install_data(
  'space-api.service',
  'space-api.socket',
  'space-drain.service',
  'space-hostd.service',
  'space-hostd.socket',
  'space-migrate.service',
  'space-postgresql.service',
  'space-vms.service',
  'space-worker.service',
  'space-worker.socket',
  'space.target',
  install_dir: unit_directory,
)
install_symlink('space.target', pointing_to: '../space.target', install_dir: unit_directory / 'multi-user.target.wants')

drop_ins = {
  'daemon.conf': ['api', 'hostd', 'postgresql', 'worker'],
  'unprivileged.conf': ['api', 'drain', 'migrate', 'postgresql', 'worker'],
}
foreach drop_in, services : drop_ins
  foreach service : services
    install_data(drop_in, install_dir: unit_directory / 'space-@0@.service.d'.format(service))
  endforeach
endforeach

install_data('space.sysusers', rename: 'space.conf', install_dir: 'lib/sysusers.d')
install_data('postgresql.conf', 'pg_hba.conf', install_dir: get_option('datadir') / 'space')
