-- What a migration or an earlier revision defined, and no release that may still run calls.

DROP FUNCTION IF EXISTS announce_garbage, poke_worker, release_capture, release_children, settle_checkpoint;
DROP FUNCTION IF EXISTS count_promised_disk, count_promised_memory, promise_memory, resident_use CASCADE;
DROP FUNCTION IF EXISTS add_activity, charge_activity(activity, uuid, text, text, integer, integer);
