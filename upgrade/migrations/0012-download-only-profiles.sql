-- The stock profiles only download: each of their hosts takes GET and HEAD, and a few paths take the POSTs that
-- clients send in order to read. A profile that the operator has changed in any way is left as it is.
--
-- The hosts that a profile had keep the plain form of a rule, which an earlier release reads as it did before, so the
-- profiles still work after a rollback. Every added rule is wrapped in {"requests": ...}, which such a release skips.
-- It would otherwise open all of a host such as storage.googleapis.com.
WITH stock (name, description, hosts) AS (VALUES
    ('alpine', 'apk on Alpine', 'dl-cdn.alpinelinux.org'),
    ('cargo', 'cargo and rustup', 'crates.io index.crates.io static.crates.io static.rust-lang.org'),
    ('conda', 'conda and mamba', 'conda.anaconda.org repo.anaconda.com'),
    ('debian', 'apt on Debian', 'deb.debian.org security.debian.org'),
    ('docker', 'Docker Hub', 'auth.docker.io registry-1.docker.io production.cloudflare.docker.com production.cloudfront.docker.com'),
    ('github', 'GitHub: git over HTTPS, the API and releases', 'github.com api.github.com codeload.github.com *.githubusercontent.com'),
    ('go', 'Go modules', 'proxy.golang.org sum.golang.org'),
    ('huggingface', 'Hugging Face', 'huggingface.co *.huggingface.co *.hf.co'),
    ('maven', 'Maven Central and Gradle', 'repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org'),
    ('npm', 'npm, yarn and pnpm', 'registry.npmjs.org registry.yarnpkg.com'),
    ('pypi', 'pip and uv', 'pypi.org files.pythonhosted.org'),
    ('rubygems', 'gem and bundler', 'rubygems.org index.rubygems.org'),
    ('ubuntu', 'apt on Ubuntu', 'archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com')
), added (name, methods, hosts, paths) AS (VALUES
    -- A client that has logged in asks for its token with a POST.
    ('docker', 'POST', 'auth.docker.io', '/token'),
    -- A batch request for an upload gets only URLs to PUT to, and no rule allows a PUT.
    ('github', 'POST', 'github.com', '/*/*/git-upload-pack /*/*/info/lfs/objects/batch'),
    -- The proxy redirects to its own bucket for large modules.
    ('go', 'GET HEAD', 'storage.googleapis.com', '/proxy-golang-org-prod/**'),
    -- These patterns fix the owner's and the repository's places. With a shorter one, a repository that was named after
    -- its last segment would have its other routes allowed.
    ('huggingface', 'POST', 'huggingface.co',
     '/api/models/*/*/paths-info/** /api/datasets/*/*/paths-info/** /api/spaces/*/*/paths-info/** '
     '/*/*/git-upload-pack /datasets/*/*/git-upload-pack /spaces/*/*/git-upload-pack '
     '/*/*/info/lfs/objects/batch /datasets/*/*/info/lfs/objects/batch /spaces/*/*/info/lfs/objects/batch'),
    -- Gradle's wrapper is redirected to a release on GitHub, and from there to a signed URL.
    ('maven', 'GET HEAD', 'services.gradle.org downloads.gradle.org', '/distributions/**'),
    ('maven', 'GET HEAD', 'services.gradle.org', '/versions/**'),
    ('maven', 'GET HEAD', 'github.com', '/gradle/gradle-distributions/releases/download/**'),
    ('maven', 'GET HEAD', 'release-assets.githubusercontent.com', '/github-production-release-asset/**'),
    ('npm', 'POST', 'registry.npmjs.org registry.yarnpkg.com',
     '/-/npm/v1/security/advisories/bulk /-/npm/v1/security/audits /-/npm/v1/security/audits/quick')
), whole_hosts AS (
    SELECT name, place, jsonb_build_object(CASE WHEN host LIKE '*%' THEN 'wildcard_domain' ELSE 'domain' END, host) AS rule
    FROM stock, string_to_table(hosts, ' ') WITH ORDINALITY AS listed (host, place)
)
UPDATE egress_profiles SET profile = jsonb_set(profile, '{allow}',
    (SELECT jsonb_agg(rule || '{"methods": ["GET", "HEAD"]}' ORDER BY place) FROM whole_hosts WHERE name = stock.name)
    || (SELECT coalesce(jsonb_agg(jsonb_build_object('requests', jsonb_build_object(
                   'domain', host, 'methods', string_to_array(methods, ' '), 'path', path)) ORDER BY host, path), '[]')
        FROM added, string_to_table(added.hosts, ' ') AS host, string_to_table(paths, ' ') AS path
        WHERE added.name = stock.name))
FROM stock
WHERE egress_profiles.name = stock.name AND profile = jsonb_build_object(
    'description', description,
    'allow', (SELECT jsonb_agg(rule ORDER BY place) FROM whole_hosts WHERE name = stock.name));
