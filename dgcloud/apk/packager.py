"""From plans to signed, verified APKs in the cache."""

import contextlib
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

from dgcloud.apk import beside, injection, manifest, native
from dgcloud.apk.harness import Harnesses, Library, entry_digests
from dgcloud.apk.signing.keys import find_key
from dgcloud.apk.signing.keystore import SigningKey
from dgcloud.apk.signing.signer import Signer, Unsigned, signer_folder
from dgcloud.apk.toolchain import cache
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.background import in_background
from dgcloud.cache import cache_folder
from dgcloud.errors import DgcloudError, UsageError
from dgcloud.hashing import digest_of
from dgcloud.progress import Progress
from dgcloud.schema.apks import Apk, ApkSet
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.devices import Device
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.schema.workloads import ModelFile
from dgcloud.vault import Vault

MAX_CACHED_BYTES = 4_000_000_000
# An upper bound on an entry's two headers, its padding, and its lines in the v1 signature's two files.
_ENTRY_OVERHEAD_BYTES = 800
_SIGNATURE_BYTES = 16_384


@dataclass(frozen=True)
class Order:
    bundle: Bundle
    settings: RuntimeSettings
    """Unused where the plan lists its libraries."""
    devices: Sequence[Device]
    """Empty where they are not known."""
    game_loop: bool = False
    capacity: beside.Capacity = beside.Capacity()  # noqa: RUF009 - it is frozen.


@dataclass(frozen=True)
class _Recipe:
    """Everything that decides one APK's bytes, apart from the signing key."""

    file_name: str
    harness: Path
    abis: Sequence[str] = ()
    plan_hash: str = ""
    assets: Mapping[str, Path] = field(default_factory=dict, compare=False)
    left_out: Sequence[str] = ()
    """The identities of the models that travel beside it."""
    separate: Sequence["_Recipe"] = ()
    """Harnesses that it carries as assets, one for each of the plan's libraries that is not its own."""
    first_separate_place: int = 0
    own_manifest: bytes = b""
    """Replaces the harness's."""

    def name(self, *signed_by: str) -> str:
        carried = [recipe.name() for recipe in self.separate]
        return cache.recipe_name(
            self.harness.parent.name, self.abis, self.plan_hash, self.own_manifest, signed_by, *carried, *self.left_out
        )

    def native_libraries(self) -> set[str]:
        return {name for recipe in (self, *self.separate) for name in manifest.native_libraries(recipe.harness)}

    def entry_sizes(self) -> list[int]:
        with zipfile.ZipFile(self.harness) as zipped:
            sizes = [info.compress_size for info in injection.kept_entries(zipped, self.abis)]
        sizes += [path.stat().st_size for path in self.assets.values()]
        return sizes + [size for recipe in self.separate for size in recipe.entry_sizes()]

    def known_digests(self) -> dict[str, str]:
        """By entry: the harness's files, and the blobs, whose names are their SHA-256."""
        harness_digests = entry_digests(self.harness)
        with zipfile.ZipFile(self.harness) as zipped:
            kept = [info.filename for info in injection.kept_entries(zipped, self.abis)]
        if self.own_manifest:
            kept.remove(manifest.ENTRY)
        blobs = {name: path.name for name, path in self.assets.items() if name.startswith(injection.BLOBS_FOLDER)}
        return {name: harness_digests[name] for name in kept if name in harness_digests} | blobs

    def write(self, target: Path) -> None:
        """Unsigned."""
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            assets = dict(self.assets)
            if self.own_manifest:
                assets[manifest.ENTRY] = Path(scratch, manifest.ENTRY)
                assets[manifest.ENTRY].write_bytes(self.own_manifest)
            for place, recipe in enumerate(self.separate, self.first_separate_place):
                carried = Path(scratch, f"{place}.apk")
                recipe.write(carried)
                assets[f"assets/dgcloud/libraries/{carried.name}"] = carried
            injection.inject(self.harness, self.abis, assets, target)


class Packager:
    """Looks up the key in the background, while the caller works. Only `package` raises.

    The same plan, library and key give the same file again, and then no JVM starts.
    """

    def __init__(self, progress: Progress, environ: Mapping[str, str]) -> None:
        self._progress = progress
        self._toolchain = Toolchain(progress, environ)
        self._harnesses = Harnesses(self._toolchain)
        self._cache_root = cache_folder() / "apks"
        self._key = in_background(lambda: find_key(environ, Vault(environ)))
        self._early_signer: Signer | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._early_signer:
            self._early_signer.close()

    def anticipate(self, files: Iterable[Path]) -> None:
        """Starts the JVM now if one of the suite's files is newer than every signed APK. A hint, and optional."""
        with contextlib.suppress(OSError, DgcloudError):
            signed_secs = self._cache_root.stat().st_mtime
            if signer_folder().is_dir() and any(path.stat().st_mtime > signed_secs for path in files):
                signer = self._early_signer = self._early_signer or Signer(self._toolchain)
                in_background(lambda: signer.load(self._key.result().key))

    def package(self, orders: Sequence[Order]) -> list[ApkSet]:
        left_out = [beside.choose(order.bundle.plan, order.capacity) for order in orders]
        for order, models in zip(orders, left_out, strict=True):
            _check_size(order, [path.stat().st_size for path in injection.assets_of(order.bundle, models).values()])
        libraries = [_libraries(order) for order in orders]
        chosen = self._key.result()
        if chosen.source == "throwaway":
            self._progress.notice(
                "No signing key is set up, so a throwaway one from the cache is used. "
                "`dgcloud keystore create` keeps one in the keyring."
            )
        recipes_by_order = list(map(self._recipes, orders, libraries, left_out))
        # Of all orders, so that their runtimes still share one app.
        vendors_libraries = {name for recipes in recipes_by_order for name in recipes[-1].native_libraries()}
        for recipes in recipes_by_order:
            recipes[0] = replace(recipes[0], own_manifest=manifest.completed(recipes[0].harness, vendors_libraries))
        apks = self._signed(list(chain.from_iterable(recipes_by_order)), chosen.key)
        apk_sets = []
        for order, models, recipes in zip(orders, left_out, recipes_by_order, strict=True):
            test = apks[recipes[1]] if len(recipes) > 1 else None
            files = beside.files_of(models, order.bundle)
            apk_sets.append(ApkSet(app=apks[recipes[0]], test=test, beside=files))
        return apk_sets

    def _recipes(self, order: Order, libraries: Sequence[Library], left_out: Sequence[ModelFile]) -> list[_Recipe]:
        """The app's, and then the test's if there is one."""
        bare = [self._harness(order, library) for library in libraries]
        benchmark = replace(
            bare[0],
            plan_hash=order.bundle.plan_hash,
            assets=injection.assets_of(order.bundle, left_out),
            left_out=tuple(model.identity_sha256 for model in left_out),
        )
        if any(library.is_own for library in order.bundle.plan.libraries):
            benchmark = replace(benchmark, separate=tuple(bare[1:]), first_separate_place=1)
        elif len(libraries) > 1:
            # The first harness serves as the shell too. Without its native files, its own runtime can never run.
            benchmark = replace(benchmark, abis=(), separate=tuple(bare))
        _check_size(order, benchmark.entry_sizes())
        if order.game_loop:
            return [benchmark]
        (app,) = self._harnesses.unsigned(libraries[0], ["app"])
        return [_Recipe("app.apk", app), benchmark]

    def _harness(self, order: Order, library: Library) -> _Recipe:
        """With no plan in it."""
        runtime, settings = library.runtime, library.settings
        harness = self._harnesses.unsigned(library, ["loop"] if order.game_loop else ["app", "bench"])[-1]
        # A helper library may bring ABIs that the user's own build of the runtime lacks.
        abis = native.choose_abis(runtime, settings, native.abis_in(settings.aar or harness), order.devices)
        native.warn_of_missing_abis(runtime, settings, abis, order.devices, self._progress)
        native.warn_of_small_pages(runtime, harness, abis, order.devices, self._progress)
        name = f"{runtime}-loop.apk" if order.game_loop else f"{runtime}-androidTest.apk"
        return _Recipe(name, harness, tuple(abis))

    def _signed(self, recipes: Sequence[_Recipe], key: SigningKey) -> dict[_Recipe, Apk]:
        signed_by = key.certificate_sha256, signer_folder().name
        folders = {recipe: self._cache_root / recipe.name(*signed_by) for recipe in recipes}
        apks: dict[_Recipe, Apk] = {}
        with cache.locked(self._cache_root, self._progress):
            for recipe, folder in folders.items():
                if apk := _cached(folder / recipe.file_name):
                    apks[recipe] = apk
            missing = {recipe: folder for recipe, folder in folders.items() if recipe not in apks}
            if missing:
                apks |= self._sign(missing, key)
                cache.prune(self._cache_root, MAX_CACHED_BYTES)
        return apks

    def _sign(self, folders: Mapping[_Recipe, Path], key: SigningKey) -> dict[_Recipe, Apk]:
        with contextlib.ExitStack() as stack:
            drafts = {recipe: stack.enter_context(cache.draft_of(folder)) for recipe, folder in folders.items()}
            signer = stack.enter_context(contextlib.closing(self._early_signer or Signer(self._toolchain)))
            self._early_signer = None
            self._progress.step("Packing and signing the APKs")
            signer.load(key)
            unsigned = {}
            for recipe, draft in drafts.items():
                unsigned[recipe] = Unsigned(draft / "unsigned", draft / recipe.file_name, recipe.known_digests())
                recipe.write(unsigned[recipe].path)
            signer.sign(list(unsigned.values()))

            apks = {}
            for recipe, draft in drafts.items():
                unsigned[recipe].path.unlink()
                apk = _measured(unsigned[recipe].signed_path)
                (draft / apk.sha256).touch()
                apks[recipe] = apk.model_copy(update={"path": folders[recipe] / recipe.file_name})
        return apks


def _libraries(order: Order) -> list[Library]:
    plan = order.bundle.plan
    listed = [Library(library.runtime, order.bundle.settings_of(library)) for library in plan.libraries]
    return listed or [Library(plan.runtime, order.settings)]


def _cached(path: Path) -> Apk | None:
    """The APK, if it is there and unchanged. After verification, an empty file named by its hash was put beside it."""
    if not (cache.touch(path.parent) and path.is_file()):
        return None
    apk = _measured(path)
    return apk if path.with_name(apk.sha256).exists() else None


def _measured(path: Path) -> Apk:
    return Apk(path=path, size_bytes=path.stat().st_size, sha256=digest_of(path, "sha256"))


def _check_size(order: Order, entry_sizes: Sequence[int]) -> None:
    subject = f"The {order.bundle.plan.runtime} APK would"
    remedy = "Split the suite with --filter, or use smaller models or data sets."
    if len(entry_sizes) + 3 > injection.MAX_ENTRIES:  # The v1 signature adds three.
        raise UsageError(f"{subject} hold {len(entry_sizes):,} files; the limit is {injection.MAX_ENTRIES:,}.", remedy)
    size_bytes = sum(entry_sizes) + len(entry_sizes) * _ENTRY_OVERHEAD_BYTES + _SIGNATURE_BYTES
    for limit_bytes, whose in ((order.capacity.max_apk_bytes, "the farm's"), (injection.MAX_BYTES, "an APK's")):
        if limit_bytes is not None and size_bytes > limit_bytes:
            raise UsageError(
                f"{subject} be {size_bytes / 1e6:,.1f} MB or more; {whose} limit is {limit_bytes / 1e6:,.1f} MB "
                f"({limit_bytes:,} bytes).",
                remedy,
            )
