-- Tallies: an organization's running totals, each with a name.
--
-- A total in one row would make all of an organization's transactions wait for each other's commits. So each
-- connection adds to a row of its own, and a total is the sum of a few rows, however much the organization has.

CREATE OR REPLACE FUNCTION tally(organization uuid, total text, more bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tallies VALUES (organization, total, pg_backend_pid(), more)
    ON CONFLICT (organization_id, name, shard) DO UPDATE SET amount = tallies.amount + more;
END $$;

CREATE OR REPLACE FUNCTION tallied(organization uuid, total text) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = public, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(sum(amount), 0) FROM tallies WHERE organization_id = organization AND name = total);
END $$;

-- Connections come and go, so their rows are added into one from time to time. A row that is in use stays.
CREATE OR REPLACE FUNCTION fold_tallies() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = public, pg_temp AS $$
    WITH folded AS (
        DELETE FROM tallies WHERE (organization_id, name, shard) IN (
            SELECT organization_id, name, shard FROM tallies WHERE shard <> 0 FOR UPDATE SKIP LOCKED)
        RETURNING *
    )
    INSERT INTO tallies
    SELECT organization_id, name, 0, sum(amount) FROM folded GROUP BY organization_id, name ORDER BY 1, 2
    ON CONFLICT (organization_id, name, shard) DO UPDATE SET amount = tallies.amount + excluded.amount;
$$;
