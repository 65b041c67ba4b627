foreach name : ['agent', 'base', 'bundle', 'gateway', 'http1', 'ignore', 'parcel', 'rule-text', 'settings', 'switch-reply', 'task']
  unit_tests += {name: [files('test-@0@.c'.format(name)) + [agent_output, spacectl_parsers], [lib_gateway, lib_upgrade]]}
endforeach
unit_tests += {'watch': [files('test-watch.c') + agent_sources, [lib_base, libsystemd, dependency('libarchive')]]}
unit_tests += {'pod': [files('test-pod.c'), [lib_netpolicy, lib_pki]]}
unit_tests += {'turns': [files('test-turns.c'), [lib_task]]}
unit_tests += {'loops': [files('test-loops.c'), [lib_task]]}
unit_tests += {'interfaces': [files('test-interfaces.c'), [lib_admin, lib_hostd]]}
unit_tests += {'extents': [files('test-extents.c'), [lib_hostd]]}
unit_tests += {'snapshots': [files('test-snapshots.c'), [lib_hostd]]}
unit_tests += {'machine': [files('test-machine.c') + cpu_source, [lib_base]]}
unit_tests += {'bucket': [files('test-bucket.c') + bucket_sources, [lib_aws]]}
unit_tests += {'aws': [files('test-aws.c') + bucket_sources + secrets_answer_source, [lib_aws, lib_egress]]}
unit_tests += {'row-store': [files('test-row-store.c'), [lib_db]]}
unit_tests += {'demand': [files('test-demand.c') + demand_source, [lib_base]]}
unit_tests += {'dialog': [files('test-dialog.c') + dialog_source, [lib_firstboot, dialog_libraries]]}
unit_tests += {'builder': [files('test-builder.c') + builder_parsers, [lib_api]]}
unit_tests += {'database-login': [files('test-database-login.c') + link_parsers, [lib_base]]}
