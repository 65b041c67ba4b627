model_sources = files(
  'admission.c',
  'api_key.c',
  'checkpoint.c',
  'egress_config.c',
  'event.c',
  'idle_policy.c',
  'lifecycle.c',
  'operation.c',
  'row.c',
  'sandbox.c',
  'shape.c',
  'snapshot.c',
  'spare.c',
  'tenancy.c',
)

needs = [lib_db]
model_archive = static_library('model', model_sources, dependencies: needs)
lib_model = declare_dependency(link_with: model_archive, dependencies: needs)
