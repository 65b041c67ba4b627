unit_directory = 'lib/systemd/system'

install_data(
  'space-admin.socket',
  'space-admin@.service',
  'space-api-ingress.socket',
  'space-api-tenant.socket',
  'space-api.service',
  'space-api.socket',
  'space-backup.service',
  'space-backup.timer',
  'space-boot.service',
  'space-builder.service',
  'space-builder.socket',
  'space-certificate.path',
  'space-certificate.service',
  'space-certificate.timer',
  'space-claim.service',
  'space-claim.socket',
  'space-console@.service',
  'space-drain.service',
  'space-egress-gateways.socket',
  'space-egress.service',
  'space-egress.socket',
  'space-fallback.service',
  'space-fallback.timer',
  'space-health.service',
  'space-hostd.service',
  'space-hostd.socket',
  'space-ingress.service',
  'space-ingress.socket',
  'space-join.service',
  'space-journal.service',
  'space-kvm.service',
  'space-link-database.socket',
  'space-link-peers.socket',
  'space-link.service',
  'space-link.socket',
  'space-memory-limit.service',
  'space-migrate.service',
  'space-pod.service',
  'space-postgresql.service',
  'space-scrub.service',
  'space-scrub.timer',
  'space-seal.service',
  'space-secrets.socket',
  'space-secrets@.service',
  'space-store.socket',
  'space-store@.service',
  'space-system-disks.service',
  'space-unattended.service',
  'space-vms.service',
  'space-wake.service',
  'space-webhooks.service',
  'space-webhooks.socket',
  'space-worker.service',
  'space-worker.socket',
  'space.target',
  'system-space.slice',
  install_dir: unit_directory,
)
install_symlink('space.target', pointing_to: '../space.target', install_dir: unit_directory / 'multi-user.target.wants')

drop_ins = {
  'aws-identity.conf': ['admin@', 'backup', 'secrets@', 'store@'],
  'boot-first.conf': ['api', 'boot', 'ingress', 'migrate', 'postgresql'],
  'daemon.conf': ['api', 'builder', 'egress', 'hostd', 'ingress', 'link', 'postgresql', 'webhooks', 'worker'],
  'early.conf': ['api', 'egress', 'hostd', 'ingress', 'link', 'migrate', 'pod', 'postgresql', 'vms', 'worker'],
  'memory-limit.conf': ['api', 'builder', 'claim', 'egress', 'hostd', 'ingress', 'link', 'secrets@', 'store@', 'webhooks', 'worker'],
  'no-devices.conf': ['api', 'builder', 'claim', 'drain', 'egress', 'ingress', 'link', 'migrate', 'postgresql', 'seal', 'secrets@', 'store@', 'wake', 'webhooks', 'worker'],
  'part-of-target.conf': ['api', 'builder', 'egress', 'hostd', 'ingress', 'link', 'migrate', 'postgresql', 'seal', 'webhooks', 'worker'],
  'unprivileged.conf': ['api', 'builder', 'claim', 'drain', 'egress', 'ingress', 'link', 'migrate', 'postgresql', 'seal', 'secrets@', 'store@', 'vms', 'wake', 'webhooks', 'worker'],
  'with-network.conf': ['link', 'secrets@', 'store@', 'webhooks'],
  'with-state.conf': ['api', 'builder', 'drain', 'egress', 'fallback', 'hostd', 'join', 'journal', 'link', 'migrate', 'postgresql', 'scrub', 'seal', 'system-disks', 'vms', 'wake', 'webhooks', 'worker'],
}
foreach drop_in, services : drop_ins
  foreach service : services
    install_data(drop_in, install_dir: unit_directory / 'space-@0@.service.d'.format(service))
  endforeach
endforeach

# One drop-in for every socket whose name begins so.
install_data('early.conf', install_dir: unit_directory / 'space-.socket.d')

foreach target : ['kexec', 'poweroff', 'reboot']
  install_data('no-job-timeout.conf', install_dir: unit_directory / '@0@.target.d'.format(target))
endforeach

# What stands between power-on and an address.
foreach service : ['kmod-static-nodes', 'nftables', 'systemd-modules-load', 'systemd-networkd', 'systemd-sysctl',
                   'systemd-tmpfiles-setup-dev', 'systemd-tmpfiles-setup-dev-early', 'systemd-udevd']
  install_data('boot-first.conf', install_dir: unit_directory / '@0@.service.d'.format(service))
endforeach

install_data('space.sysusers', rename: 'space.conf', install_dir: 'lib/sysusers.d')
install_data('postgresql.conf', 'postgresql-rack.conf', 'pg_hba.conf', 'pg_hba-rack.conf', install_dir: get_option('datadir') / 'space')
