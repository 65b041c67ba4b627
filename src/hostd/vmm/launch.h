/* launch.h: starts, reaches and ends a machine's VMM. The caller must hold the machine's lock. */
#pragma once

#include "hostd/host.h"

int launch_setup(Host *host);

/* Replaces any VMM that the machine has. Returns once the new one takes connections, with its pidfd and the
 * file in which its console ends up. */
int launch_vmm(Host *host, LaunchSpec *spec, int *ret_pidfd, int *ret_console, Fault *fault);

/* Returns a socket connected to the VMM's API, or -ESRCH. */
int connect_vmm(const Host *host, const char *machine);

/* Ends the VMM and its gateway, and frees their cgroups and UID. It succeeds if the machine has no VMM. */
int end_vmm(Host *host, const char *machine);
