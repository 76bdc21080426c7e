"""Why Test Lab calls a matrix invalid, and what to do about it."""

from dgcloud.farms.http.replies import Json

_REBUILD = "Submit again with an empty DGCLOUD_CACHE. If it recurs, report it with the APKs from `dgcloud build`."
_LIBRARY = "Check the manifests of your own `aar` and `libraries` under [runtimes]."
_AGAIN = "Submit again; if it recurs, look at the matrix in the Firebase console."
_NOT_OURS = "dgcloud asks for no such test; please report it."

REASONS: dict[str, tuple[str, str]] = {
    "DETAILS_UNAVAILABLE": ("it gave no reason", _AGAIN),
    "MALFORMED_APK": ("it could not parse the app's APK", _REBUILD),
    "MALFORMED_TEST_APK": ("it could not parse the benchmark's APK", _REBUILD),
    "NO_MANIFEST": ("an APK has no AndroidManifest.xml", _REBUILD),
    "NO_PACKAGE_NAME": ("a manifest has no package name", _REBUILD),
    "INVALID_PACKAGE_NAME": ("an application id is not valid", _REBUILD),
    "TEST_SAME_AS_APP": ("the app and the benchmark have the same package name", _REBUILD),
    "NO_INSTRUMENTATION": ("the benchmark's manifest declares no instrumentation", _REBUILD),
    "NO_TEST_RUNNER_CLASS": ("the test runner is not in the benchmark's APK", _REBUILD),
    "NO_CODE_APK": ("an APK holds no code", _REBUILD),
    "NO_LAUNCHER_ACTIVITY": ("the app has no launcher activity", _REBUILD),
    "TEST_ONLY_APK": ("an APK is marked testOnly", _LIBRARY),
    "NO_SIGNATURE": ("an APK has no valid signature", "Check the key with `dgcloud keystore show`, and submit again."),
    "INSTRUMENTATION_ORCHESTRATOR_INCOMPATIBLE": ("the runner does not work with Orchestrator", _NOT_OURS),
    "FORBIDDEN_PERMISSIONS": ("an APK asks for a permission that is not allowed", _LIBRARY),
    "DEVICE_ADMIN_RECEIVER": ("an APK declares a device administrator", _LIBRARY),
    "INVALID_APK_PREVIEW_SDK": ("an APK is built for a preview of Android", "Build with a released Android SDK."),
    "INVALID_INPUT_APK": (
        "it could not read an APK from the bucket",
        "Check that the account may read objects in farms.firebase.bucket, and that no rule deletes them at once.",
    ),
    "TEST_LOOP_INTENT_FILTER_NOT_FOUND": ("the app has no intent filter for game loops", _REBUILD),
    "SCENARIO_NOT_DECLARED": (
        "a game loop is beyond those that the manifest declares",
        "Use fewer scenarios, or turn farms.firebase.game_loop off.",
    ),
    "SCENARIO_LABEL_NOT_DECLARED": ("a game loop's label is not in the manifest", _NOT_OURS),
    "SCENARIO_LABEL_MALFORMED": ("a game loop's label in the manifest cannot be parsed", _LIBRARY),
    "MATRIX_TOO_LARGE": ("it has too many executions", "Divide the device set."),
    "TEST_QUOTA_EXCEEDED": (
        "the project's quota of tests is used up",
        "Wait until tomorrow, use fewer devices, or move the project to the Blaze plan.",
    ),
    "SERVICE_NOT_ACTIVATED": (
        "an API that it needs is not enabled",
        "Run `gcloud services enable testing.googleapis.com toolresults.googleapis.com`.",
    ),
    "UNKNOWN_PERMISSION_ERROR": (
        "the account lacks a permission",
        "Grant it roles/editor or, with a bucket of your own, roles/cloudtestservice.testAdmin and "
        "roles/firebase.analyticsViewer.",
    ),
    **dict.fromkeys(
        ("INVALID_ROBO_DIRECTIVES", "INVALID_RESOURCE_NAME", "INVALID_DIRECTIVE_ACTION"),
        ("a Robo test's directives are wrong", _NOT_OURS),
    ),
    **dict.fromkeys(
        (
            "MALFORMED_XC_TEST_ZIP",
            "BUILT_FOR_IOS_SIMULATOR",
            "NO_TESTS_IN_XC_TEST_ZIP",
            "MALFORMED_IPA",
            "USE_DESTINATION_ARTIFACTS",
            "TEST_NOT_APP_HOSTED",
            "PLIST_CANNOT_BE_PARSED",
            "MISSING_URL_SCHEME",
            "MALFORMED_APP_BUNDLE",
        ),
        ("an iOS test is badly packaged", _NOT_OURS),
    ),
}


def explain(matrix: Json) -> str:
    details = list(matrix["extendedInvalidMatrixDetails"])
    named = (matrix["invalidMatrixDetails"].prose, *(detail["reason"].prose for detail in details))
    reason = next(filter(None, named), "DETAILS_UNAVAILABLE")
    meaning, remedy = REASONS.get(reason, ("the reason is new to dgcloud", _AGAIN))
    lines = [f"Test Lab refused the matrix ({reason}): {meaning}."]
    for detail in details:
        parts = [detail["reason"].prose, detail["message"].prose]
        if any(parts):
            lines.append(": ".join(filter(None, parts)))
    lines.append(remedy)
    return "\n".join(lines)
