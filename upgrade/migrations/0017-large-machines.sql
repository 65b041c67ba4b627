-- The names of the instruction sets that a node's CPU has, and that the CPU had on which a snapshot was saved. An
-- earlier release leaves both null, and then only the model in the column cpu is compared.
ALTER TABLE nodes ADD COLUMN cpu_features jsonb;
ALTER TABLE snapshots ADD COLUMN cpu_features jsonb;

-- The CPUs and memory of a node's sandboxes that are in memory are the sums of its rows here. It has as many rows as
-- transactions have ever changed those sums at one time.
CREATE TABLE promised_memory (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    node_id uuid NOT NULL,
    vcpu bigint NOT NULL,
    memory_mib bigint NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX ON promised_memory (node_id);
INSERT INTO promised_memory (node_id, vcpu, memory_mib)
SELECT node_id, sum(vcpu), sum(memory_mib) FROM sandboxes
WHERE state NOT IN ('suspended', 'stopped', 'deleted', 'failed') GROUP BY node_id;

-- Admission looks for queued wakes, and must not read through a burst of creates for that.
CREATE INDEX ON operations (sandbox_id) WHERE completed_at IS NULL AND verb <> 'create';
