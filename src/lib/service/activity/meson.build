service_sources += files(
  'activity.c',
  'admission.c',
  'backlog.c',
  'exits.c',
  'guest_entries.c',
  'recorder.c',
  'redact.c',
  'timeline.c',
)
