-- The nodes of a rack, and its database servers. A node that stands alone has no row in the table rack.

CREATE OR REPLACE FUNCTION is_alive(node nodes) RETURNS boolean LANGUAGE sql AS $$
    SELECT worker_is_alive(node.lock_key)
$$;

CREATE OR REPLACE FUNCTION node_state(node nodes) RETURNS text LANGUAGE sql AS $$
    SELECT CASE
        WHEN node.removed_at IS NOT NULL THEN 'removed'
        WHEN node.fenced_at IS NOT NULL THEN 'fenced'
        WHEN NOT is_alive(node) THEN 'lost'
        WHEN NOT node.ready THEN 'starting'
        WHEN node.draining_since IS NOT NULL THEN 'draining'
        WHEN node.is_cordoned THEN 'cordoned'
        ELSE 'ready'
    END
$$;

-- The epoch rises whenever another server takes over, and of two servers that take writes, the nodes use the
-- one with the higher. It follows the clock, so that a database from an old backup still gets past the others.
CREATE OR REPLACE FUNCTION next_epoch(last bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN greatest(last + 1, extract(epoch FROM now())::bigint);

CREATE OR REPLACE FUNCTION standby_state() RETURNS text LANGUAGE sql STABLE SECURITY DEFINER
RETURN coalesce((
    SELECT CASE sync_state WHEN 'sync' THEN 'in_sync' ELSE 'catching_up' END
    FROM pg_stat_replication WHERE application_name = 'standby' ORDER BY 1 DESC LIMIT 1
), 'away');

-- What space-link needs to find the database and the other nodes. The digest changes with any other column, and
-- costs no reading of database_ca.
CREATE OR REPLACE VIEW rack_directory AS
SELECT epoch, primary_node, standby_node, database_hosts, database_ca, nodes, rack_id, database_key_id,
    md5(ROW(epoch, primary_node, standby_node, database_hosts, database_ca_hash, nodes, rack_id, database_key_id)::text)
        AS digest
FROM rack,
    (SELECT jsonb_object_agg(id, address) AS nodes FROM nodes WHERE removed_at IS NULL AND address IS NOT NULL) AS members;

CREATE OR REPLACE TRIGGER changed AFTER UPDATE OF store, store_secret, epoch ON rack
    EXECUTE FUNCTION announce('rack_changed');
CREATE OR REPLACE TRIGGER announced AFTER UPDATE OF is_cordoned, draining_since, fenced_at, removed_at ON nodes
    EXECUTE FUNCTION announce('rack_changed');

-- space-webhooks runs only where there are webhooks, so every node must hear of a new one.
CREATE OR REPLACE TRIGGER announced AFTER INSERT ON webhooks
    EXECUTE FUNCTION announce('rack_changed');
