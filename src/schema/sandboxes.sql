-- What a sandbox's state means, and what follows when it changes. The states themselves and the transitions
-- between them are in src/lib/model/lifecycle.c.

-- Whether a sandbox in that state takes CPUs and memory. The planner inlines this, and then uses the partial
-- index on sandboxes that has the same condition.
CREATE OR REPLACE FUNCTION is_resident(state text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN state NOT IN ('suspended', 'stopped', 'deleted', 'failed');

-- Builds and volumes run hidden sandboxes, which users neither list nor get events about.
CREATE OR REPLACE FUNCTION is_visible(api text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN api IN ('native', 'e2b');

-- A page's cursor is a sandbox's ID, and may outlive the row. The ID's own time serves only then, because a
-- sandbox that was a spare has an ID that is older than itself.
CREATE OR REPLACE FUNCTION sandbox_created_at(sandbox uuid) RETURNS timestamptz LANGUAGE sql STABLE
RETURN coalesce((SELECT created_at FROM sandboxes WHERE id = sandbox), uuid_time(sandbox));

-- The history of states.

-- The changes of state that one write stands for. add_sandbox() can insert a sandbox that runs already, and that
-- gets the history of any other.
CREATE OR REPLACE FUNCTION states_passed(old_state text, new_state text, operation uuid) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN old_state IS NULL AND new_state = 'running' AND operation IS NOT NULL
    THEN ARRAY[NULL, 'creating', new_state] ELSE ARRAY[old_state, new_state] END;

CREATE OR REPLACE FUNCTION record_transition() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    states text[] := states_passed(OLD.state, NEW.state, NEW.state_operation_id);
BEGIN
    FOR step IN 2..cardinality(states) LOOP
        INSERT INTO sandbox_transitions (sandbox_id, from_state, to_state, reason, message, operation_id)
        VALUES (NEW.id, states[step - 1], states[step], NEW.state_reason, NEW.state_message, NEW.state_operation_id);
    END LOOP;
    PERFORM notify_or_defer('sandbox_changed', NEW.id::text);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER created AFTER INSERT ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION record_transition();
CREATE OR REPLACE TRIGGER changed AFTER UPDATE OF state ON sandboxes
    FOR EACH ROW WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION record_transition();

-- Holds. A worker freezes a VM while its pool is low, and notes that in held_since. The hold ends with the
-- VM, whoever records that the VM is gone.

CREATE OR REPLACE FUNCTION forget_hold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.held_since := NULL;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER lost_vm BEFORE UPDATE OF state, generation ON sandboxes
    FOR EACH ROW
    WHEN (NEW.held_since IS NOT NULL AND (NOT is_resident(NEW.state) OR NEW.generation <> OLD.generation))
    EXECUTE FUNCTION forget_hold();

-- An instance ends when the guest's memory is dropped. An activation ends then too, and when the memory is replaced
-- by an earlier one, as in a rollback or after the loss of a node. Each of those writes snapshot_id, perhaps with
-- the value that it has. So do a suspend and, with a new generation, a wake, but they leave the memory as it was.
CREATE OR REPLACE FUNCTION renew_execution() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.snapshot_id IS NULL THEN
        NEW.instance_id := gen_random_uuid();
    END IF;
    NEW.activation_id := gen_random_uuid();
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER memory_replaced BEFORE UPDATE OF snapshot_id ON sandboxes FOR EACH ROW
    WHEN (NEW.snapshot_id IS NULL OR (NEW.generation = OLD.generation AND NEW.state <> 'suspending'))
    EXECUTE FUNCTION renew_execution();
