/* handlers.h: the native routes for the node and its rack. Each handler replies and returns 0, or returns an
 * error. */
#pragma once

#include "api/native/call.h"

/* warm_pools.c */
int handle_list_warm_pools(Call *call);
int handle_put_warm_pool(Call *call);
int handle_put_space_warm_pool(Call *call);
int handle_delete_warm_pool(Call *call);

/* status.c */
int handle_get_status(Call *call);
int handle_get_health(Call *call);
int handle_get_readiness(Call *call);

/* The "capacity" and the "allocated" of a node. */
json_t *render_node_room(const json_t *row);

/* appliance.c */
int handle_appliance_call(Call *call);
int handle_local_appliance_call(Call *call);
int handle_upgrade(Call *call);
int handle_upload_bundle(Call *call);
int handle_back_up(Call *call);
int handle_restore(Call *call);
int handle_database_job(Call *call);
int handle_admit_node(Call *call);
int handle_promote(Call *call);
int handle_get_ca(Call *call);

/* metrics.c */
int handle_get_metrics(Call *call);

/* rack.c */
int handle_get_rack(Call *call);
int handle_put_store(Call *call);
int handle_scrub_store(Call *call);
int handle_put_backups(Call *call);
int handle_delete_backups(Call *call);
int handle_cordon(Call *call);
int handle_uncordon(Call *call);
int handle_drain(Call *call);
int handle_fence(Call *call);
int handle_remove_node(Call *call);
