"""Ruby, with RSpec, Rake or plain Minitest."""

from signoff._core.files import is_test
from signoff._core.stacks.compiled import CACHE
from signoff._core.stacks.folder import Folder, Stack


def detect(folder: Folder) -> Stack | None:
    tests = [path for path in folder.sources if path.endswith(".rb") and is_test(path)]
    is_gem = any(name.endswith(".gemspec") for name in folder.names)
    # A Gemfile alone may serve only the docs or the release scripts of a project in another language.
    is_alone = not folder.path and not folder.has("package.json", "pyproject.toml", "setup.py")
    if not (tests or is_gem or (folder.has("Gemfile") and is_alone)):
        return None
    if folder.has(".rspec") or any(path.endswith("_spec.rb") for path in tests):
        suite = "rspec"
    elif folder.has("Rakefile"):
        suite = "rake test"
    else:
        suite = """ruby -Ilib -Itest -e 'Dir["test/**/*.rb"].each { |file| require "./#{file}" }'"""
    if not folder.has("Gemfile"):
        return Stack("Ruby", folder.path, None, suite)
    bundle = f'BUNDLE_PATH="{CACHE}/.bundle" bundle'
    return Stack("Ruby", folder.path, f"{bundle} install", f"{bundle} exec {suite}")
