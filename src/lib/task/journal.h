/* journal.h: entries with fields that journalctl can match. */
#pragma once

#include "lib/base/macro.h"

/* Each field is "NAME=value". One with no value is left out. */
#define journal_write(...) journal_write_fields((const char *const[]) { __VA_ARGS__, NULL })
void journal_write_fields(const char *const *fields);
