/* uid.h: a UID for each VMM, which no account and no other running VMM has. */
#pragma once

#include "hostd/host.h"

/* Learns which UIDs the VMMs of an earlier space-hostd hold. */
int uid_scan(Host *host);

int uid_acquire(Host *host, const char *machine, uid_t *ret);

/* Only once the machine's VMM is gone. */
void uid_release(Host *host, const char *machine);
