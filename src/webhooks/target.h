/* target.h: where a webhook may go, which is wherever a sandbox of its organization could under an open
 * policy. */
#pragma once

#include "lib/base/fault.h"
#include "lib/db/db.h"
#include "lib/netpolicy/config.h"

DEFINE_CLEANUP(Config *, config_unref)
#define auto_config auto_cleanup(config_unrefp)

int target_load_config(Db *db, const char *organization, Config **ret, Fault *fault);

/* Parses the URL, and judges all that needs no lookup. The target gets a name or an address. */
int target_parse(const Config *config, const char *url, Target *ret, Fault *fault);

/* Looks the target's name up, if it has one, and picks an address that is allowed. It blocks. */
int target_resolve(const Config *config, Target *target, Fault *fault);

/* Judges a POST to the URL, whose target is resolved, by the ceilings' rules for methods and paths. */
int target_judge_post(const Config *config, const char *url, const Target *target, Fault *fault);
