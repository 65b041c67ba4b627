/* rack_nodes.h: taking a rack's nodes out of service, and back into it.
 *
 * A cordoned node gets no new sandboxes. A drain also has the node's worker move its sandboxes and volumes to
 * other nodes. A node whose worker is gone is "lost", and the operator can then fence it: nothing that it
 * writes counts any more, and its sandboxes are started elsewhere from the object store. An empty node can be
 * removed.
 *
 * The functions that change a node give its row as it is afterwards. */
#pragma once

#include "lib/service/service.h"

/* A row has a node's state, problems, capacity and use, and the numbers of its sandboxes, its volumes and its
 * snapshots that are not yet in the object store. */
int rack_nodes_list(Caller *caller, json_t **rows);

/* Both end a drain. */
int rack_node_cordon(Caller *caller, const Uuid *id, json_t **row);
int rack_node_uncordon(Caller *caller, const Uuid *id, json_t **row);

int rack_node_drain(Caller *caller, const Uuid *id, json_t **row);

/* With erase, it gives up the sandboxes and volumes that are on no other node and not in the object store. */
int rack_node_fence(Caller *caller, const Uuid *id, bool erase, json_t **row);

int rack_node_remove(Caller *caller, const Uuid *id);
