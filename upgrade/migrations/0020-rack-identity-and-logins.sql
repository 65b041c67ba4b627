-- Tells a rack from another that has the same keys. A rack that exists gets one that its earlier backups will get too.
ALTER TABLE rack ADD COLUMN rack_id uuid NOT NULL DEFAULT gen_random_uuid();
UPDATE rack SET rack_id = md5(extract(epoch FROM applied_at)::text)::uuid FROM migrations WHERE version = 1;

-- Where the nodes log in to the operator's server by password: names the key from which they derive the passwords.
ALTER TABLE rack ADD COLUMN database_key_id text;

-- A bundle of CAs is large, and every node asks each second whether it has changed.
ALTER TABLE rack ADD COLUMN database_ca_hash text GENERATED ALWAYS AS (md5(database_ca)) STORED;
