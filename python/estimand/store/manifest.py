"""`manifest.json`: which study a folder holds, and how another differs from it."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from estimand.errors import TooLargeError
from estimand.execution.extent import Extent
from estimand.fingerprint import CODE, VALUE, Fingerprint, changes, estimator_role
from estimand.outcome import Outcome
from estimand.provenance import Origin
from estimand.result import Result
from estimand.store import schema
from estimand.store.files import StoreError, replacing

NAME, COPY = "manifest.json", "manifest-copy.json"
FORMAT, FORMAT_VERSION = "estimand store", 1
_MOST_NAMED = 4
# A function that changes its own variables is known by its first fingerprint and its latest few.
_MOST_FINGERPRINTS = 4


@dataclass(frozen=True)
class Manifest:
    versions: dict[str, str]
    seed: int | None
    level: float
    common_random_numbers: bool
    sources: dict[str, str]
    ledger: dict[str, Any] | None
    # The latest call. A result that was enumerated or summarized has none, but has `fixed`.
    origin: Origin | None
    fixed: dict[str, Any] = field(default_factory=dict)
    # Those of earlier calls, where they were others.
    earlier_versions: list[dict[str, str]] = field(default_factory=list)

    @classmethod
    def of(cls, result: Result) -> "Manifest":
        fixed = {
            "scenarios": list(result.outcomes),
            "complete": result.complete,
            "exact": result.exact,
            "notes": list(result.notes),
        }
        ledger = result.ledger
        return cls(
            result.versions,
            result.seed,
            result.level,
            result.common_random_numbers,
            result.sources,
            None if ledger is None else asdict(ledger),
            result.origin,
            {} if result.origin else fixed,
        )

    @property
    def scenarios(self) -> list[str]:
        return self.origin.scenarios if self.origin else self.fixed["scenarios"]

    def result(self, outcomes: dict[str, Outcome]) -> Result:
        result = Result(outcomes, self.level, self.seed, versions=self.versions)
        result.common_random_numbers, result.sources = self.common_random_numbers, self.sources
        if self.ledger is not None:
            from estimand.theory.ledger import Ledger

            rows = self.ledger.items()
            result.ledger = Ledger(**{k: tuple(v) if isinstance(v, list) else v for k, v in rows})
        if self.origin:
            return result.answering(self.origin)
        result.complete, result.exact = self.fixed["complete"], self.fixed["exact"]
        result.notes = tuple(self.fixed["notes"])
        return result

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        text = json.dumps(content, indent=1, allow_nan=False) + "\n"
        for name in (COPY, NAME):
            with replacing(folder / name) as file:
                file.write(text.encode())

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / NAME
        try:
            return cls._of_json(json.loads(path.read_bytes()), path)
        except StoreError:
            raise
        except (FileNotFoundError, NotADirectoryError):
            lack = f"it has no {NAME}" if folder.is_dir() else "there is no such folder"
            raise StoreError(f"{folder} is not a stored result: {lack}") from None
        except OSError as error:
            raise StoreError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, TooLargeError) as error:
            raise StoreError(
                f"{path} is damaged ({error!r}). Copy {COPY} over it; no work is lost."
            ) from error

    @classmethod
    def _of_json(cls, content: Any, path: Path) -> "Manifest":
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise StoreError(f"{path} was not written by estimand")
        if content["format_version"] != FORMAT_VERSION:
            raise StoreError(
                f"{path.parent} has format version {content['format_version']}, and this release "
                f"reads version {FORMAT_VERSION}. Upgrade estimand."
            )
        schema.check(content, schema.Manifest)
        known = {one.name: content[one.name] for one in fields(cls)}
        if (origin := known["origin"]) is not None:
            extent = Extent.of(*(origin["extent"][key] for key in ("reps", "until", "shard")))
            others = (origin[key] for key in ("engine", "scenarios", "estimators", "fingerprints"))
            known["origin"] = Origin(extent, *others)
        else:
            schema.check(known["fixed"], schema.Fixed)
        manifest = cls(**known)
        # This checks the ledger.
        manifest.result({})
        return manifest

    def differences(
        self, new: "Manifest", estimators: Collection[str], roughly: bool = False
    ) -> list[str]:
        """What keeps the two studies' replications of these estimators from going together."""
        if self.origin is None or new.origin is None:
            return ["an enumerated or summarized result cannot be joined with another"]
        settings = {
            "the seed": (self.seed, new.seed),
            "level": (self.level, new.level),
            "common_random_numbers": (self.common_random_numbers, new.common_random_numbers),
            "the version of the random streams": (
                self.versions["streams"],
                new.versions["streams"],
            ),
        }
        if "python" in (engines := (self.origin.engine, new.origin.engine)):
            settings["engine"] = engines
        found = [
            f"{name} was {old!r} and is now {now!r}"
            for name, (old, now) in settings.items()
            if old != now
        ]
        before, after = self.origin.fingerprints, new.origin.fingerprints
        used = set(map(estimator_role, estimators))
        for role in before | after:
            if role.startswith("estimator ") and role not in used:
                continue
            if role in before and role in after:
                found += _changed(role, before[role], after[role], roughly)
            elif role.startswith("estimand "):
                found.append(f"{role} was {'removed' if role in before else 'added'}")
        pythons = [one.versions["python"].rpartition(".")[0] for one in (self, new)]
        if found and pythons[0] != pythons[1]:
            found.append("Python was {} and is now {}, which compiles otherwise".format(*pythons))
        return found

    def after(self, old: "Manifest") -> "Manifest":
        """This call, still knowing the functions of the earlier ones."""
        assert self.origin and old.origin
        known = dict(old.origin.fingerprints)
        for role, prints in self.origin.fingerprints.items():
            earlier = known.get(role, [])
            same_function = any(one in earlier for one in prints)
            both = [*earlier, *(one for one in prints if one not in earlier)]
            known[role] = both[:1] + both[1:][1 - _MOST_FINGERPRINTS :] if same_function else prints
        versions = [one for one in (*old.earlier_versions, old.versions) if one != self.versions]
        origin = replace(self.origin, fingerprints=known)
        return replace(self, origin=origin, earlier_versions=versions)


def _changed(role: str, old: list[Fingerprint], new: list[Fingerprint], roughly: bool) -> list[str]:
    paths = min((changes(a, b, roughly) for a in old for b in new), key=len)
    if not paths:
        return []
    # Other code reads other names, which are then beside the point.
    codes = [path for path in paths if path.endswith(CODE)]
    words = [_in_words(path) for path in codes or paths if path != VALUE]
    listed = ", ".join(words[:_MOST_NAMED]) + ", ..." * (len(words) > _MOST_NAMED)
    who = f"the {role}" if " " not in role else role
    return [f"{who} has changed" + (f" ({listed})" if words else "")]


def _in_words(path: str) -> str:
    if path == CODE:
        return "its code"
    if path.endswith(CODE):
        return f"the code of {path.removesuffix(f' > {CODE}')}"
    return f"the value of {path}"
