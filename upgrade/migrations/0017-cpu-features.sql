-- The names of the instruction sets that a node's CPU has, and that the CPU had on which a snapshot was saved. An
-- earlier release leaves both null, and then only the model in the column cpu is compared.
ALTER TABLE nodes ADD COLUMN cpu_features jsonb;
ALTER TABLE snapshots ADD COLUMN cpu_features jsonb;
