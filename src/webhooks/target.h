/* target.h: where a webhook may go: wherever a sandbox of its organization could, if its policy allowed all.
 */
#pragma once

#include "lib/base/fault.h"
#include "lib/db/db.h"
#include "lib/netpolicy/config.h"

DEFINE_CLEANUP(Config *, config_unref)
#define auto_config auto_cleanup(config_unrefp)

int target_load_config(Db *db, const char *organization, Config **ret, Fault *fault);

/* Judges all that needs no lookup. The target has a name, or else an address. */
int target_parse(const Config *config, const char *url, Target *ret, Fault *fault);

/* Gives a target that has a name an address that is allowed. It blocks. */
int target_resolve(const Config *config, Target *target, Fault *fault);
