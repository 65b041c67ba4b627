"""How a reference finds a template's release."""


def test_references(server, db, make):
    db.run("INSERT INTO templates VALUES ('seed', '[\"base\"]', '', 'stock', 1, 'user')")
    first = make.build("seed", tags=["latest", "v1"])
    second = make.with_id("builds", make.get("builds", first), {"id": make.new_id(), "tags": ["default"]})

    def find(reference, organization=make.tenant):
        return db.column("SELECT coalesce(build_id::text, digest) FROM find_release($1, $2)", organization, reference)

    assert find("seed") == find("base") == ["stock"]
    builder = server.connect("space-builder")
    builder.run("SELECT publish_build($1, $2)", first, {"image": "first"})
    assert find("seed") == find("seed:default") == [first]
    builder.run("SELECT publish_build($1, $2)", second, {"image": "second"})
    assert find("seed") == find(f"seed:{second}") == [second]
    assert find("seed:latest") == find("seed:v1") == [first]
    assert find(f"seed@sha256:{make.get('builds', first, 'digest')[:12]}") == [first]
    assert find("seed:v2") == []
    assert find("seed", make.organization()) == ["stock"]
