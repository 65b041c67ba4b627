-- A node's disks are counted in the same rows as its memory, of which it has several, so that creates do not
-- wait for each other. src/schema makes the dropped views again, and promised_disks as one of them.
ALTER TABLE promised_memory RENAME TO promises;
ALTER TABLE promises ADD COLUMN disk_mib bigint NOT NULL DEFAULT 0;
INSERT INTO promises (node_id, vcpu, memory_mib, disk_mib) SELECT node_id, 0, 0, mib FROM promised_disks;
DROP TABLE promised_disks CASCADE;
