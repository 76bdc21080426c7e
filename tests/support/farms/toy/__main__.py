"""dgcloud with one more line in its registry: python -m tests.support.farms.toy COMMAND"""

from dgcloud.cli.main import main
from dgcloud.farms.registry import FARMS

FARMS["toy-box"] = "tests.support.farms.toy"
main()
