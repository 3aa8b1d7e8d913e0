"""Rust, Go and Java. Their dependencies go into a package cache, and not into the checkout."""

from signoff._core.manifests import strings_in, table_in, toml_table
from signoff._core.stacks.folder import Folder, Stack

_GRADLE = tuple(f"{name}.gradle{suffix}" for name in ("build", "settings") for suffix in ("", ".kts"))
MANIFESTS = ("Cargo.toml", "go.mod", "pom.xml", *_GRADLE)
CACHE = "${XDG_CACHE_HOME:-$HOME}"
"""Where `setup` can leave downloads for checks. A check has no network and gets a new home folder."""


def detect(folder: Folder) -> list[Stack]:
    # Each Go module is a stack, also in a workspace, since `./...` stops at a nested module.
    go = Stack("Go", folder.path, "go mod download", "go test ./...") if folder.has("go.mod") else None
    return list(filter(None, (_rust(folder), go, _java(folder))))


def _rust(folder: Folder) -> Stack | None:
    if not folder.has("Cargo.toml"):
        return None
    if "workspace" in toml_table(folder.read("Cargo.toml")):
        return Stack("Rust (workspace)", folder.path, "cargo fetch", "cargo test --workspace")
    for above in folder.ancestors():
        if "workspace" in (manifest := toml_table(above.read("Cargo.toml"))):
            excluded = strings_in(table_in(manifest, "workspace"), "exclude")
            own = folder.path.removeprefix(above.path).lstrip("/")
            if not any(f"{own}/".startswith(f"{name.strip('./')}/") for name in excluded):
                return None
    return Stack("Rust", folder.path, "cargo fetch", "cargo test")


def _java(folder: Folder) -> Stack | None:
    """Both tools fetch their test plugins only when tests run, so `setup` runs the tests once."""
    if any(above.has("pom.xml", *_GRADLE) for above in folder.ancestors()):
        return None  # A module, which its parent builds.
    if folder.has("pom.xml"):
        maven = f'{"./mvnw" if folder.has("mvnw") else "mvn"} -B -Dmaven.repo.local="{CACHE}/.m2/repository"'
        maven = f'MAVEN_USER_HOME="{CACHE}/.m2" {maven}' if folder.has("mvnw") else maven
        setup = f"{maven} -q -Dmaven.test.failure.ignore test"
        return Stack("Java (Maven)", folder.path, setup, f"{maven} -o --fail-at-end test")
    if folder.has(*_GRADLE):
        gradle = f'{"./gradlew" if folder.has("gradlew") else "gradle"} --no-daemon -g "{CACHE}/.gradle"'
        return Stack(
            "Java (Gradle)", folder.path, f"{gradle} test || {gradle} testClasses", f"{gradle} --offline test"
        )
    return None
