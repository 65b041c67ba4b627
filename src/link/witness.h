/* witness.h: what this node last saw of the standby, which decides whether that may be promoted.
 *
 * The primary stops waiting for a standby that is away, and the standby cannot know that by itself. But every
 * space-link polls the primary, so the node that saw it last knows. Its testimony has these fields:
 *
 *   seen_at       When it last saw the primary, in microseconds on the primary's clock.
 *   standby_node  The node whose standby commits then waited for, or null if they waited for none.
 *   wal_position  How far the primary's log had got when that began, which the standby must have too.
 *
 * A node that has seen nothing since space-link started cannot say what the primary did meanwhile. It then
 * has no testimony, unless the last thing that it saw before was that commits did not wait. */
#pragma once

#include "link/link.h"

void witness_start(Link *link);

/* Takes the row of a poll of the primary, with "seen_at", "is_in_sync", "wal_position" and "directory". */
void witness_observe(Link *link, const json_t *row);
