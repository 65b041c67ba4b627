/* container.h: the node as an OCI container, and as a pod of the Helm chart.
 *
 * The image has the same tree and units as any node. Its entry point only does what the initrd does for an
 * appliance: it gives systemd the file systems that it expects, and then becomes systemd. The environment
 * configures it:
 *
 *   SPACE_SETTINGS  The node's settings, as the text of a settings file.
 *   SPACE_POOL_MIB  The size of the pool, where that is a file.
 *   SPACE_POD       The chart's description of a pod, in JSON: see deploy/helm/space/templates/_pod.tpl.
 *
 * Pods need no token to form a rack. Each derives the rack's keys from one Secret, and its own ID from its
 * DNS name, so a pod that has lost its volumes is still the same node. */
#pragma once

#include "admin/admin.h"

/* Where the chart mounts its Secret, the database's login and the published CA. */
#define POD_FILES "/etc/space/pod"

/* entry.c */

/* Runs as PID 1, and returns only if it fails. */
int container_enter(Fault *fault);

/* pool.c */

/* Mounts POOL. With a name, the pool is that directory of its file system, so that pods which take turns on
 * one machine's disk never meet each other's files. */
int container_mount_pool(const char *name, Fault *fault);

/* enrol.c */

/* Makes the state that of a member of the chart's rack. It runs before systemd. */
int pod_enrol(const json_t *pod, Fault *fault);

/* Reads a key of the chart's Secret without the space around it. -ENOENT if there is no such key. */
int pod_read_secret(const char *name, Buffer *out);

/* derive.c */

/* Writes those of the rack's keys that the state lacks. Returns 0 if it has others than the secret gives. */
int pod_derive_keys(const char *secret, Fault *fault);

/* lifecycle.c: the commands of space-pod.service, of the start-up probe and of the hook before a stop. */
int pod_start(Fault *fault);
int pod_check_started(Fault *fault);
int pod_leave(Fault *fault);

/* kubernetes.c */

/* Returns the number of pods that the StatefulSet should have. */
int kubernetes_get_replicas(const json_t *pod, Fault *fault);

/* Puts the API's CA in the chart's ConfigMap, for the clients in the cluster. */
int kubernetes_publish_ca(const json_t *pod, Fault *fault);
