"""TPC-C's mix and inputs, without its terminals' keying and thinking times."""

from pathlib import Path

from benchmarks.harness.measure import Options
from benchmarks.transactions.suite import Suite, assignments, loader, uneven, write_scripts
from benchmarks.transactions.tpcc.conditions import conditions
from benchmarks.transactions.tpcc.population import DISTRICTS, Size, population
from benchmarks.transactions.tpcc.procedures import LINES, PROCEDURES


def suite(options: Options, directory: Path) -> Suite:
    items, customers = options.scaled(100_000, least=100), options.scaled(3000, least=30)
    size = Size(options.scaled(2, least=2), min(items, 100_000), min(customers, 3000))
    places = [f"{w}, {d}" for w in (1, 2) for d in range(1, DISTRICTS + 1)]
    return Suite(
        "TPC-C",
        f"{size.warehouses} warehouses, {size.items:,} items",
        loader(directory, Path(__file__).parent, population(size), PROCEDURES),
        conditions(size.delivered),
        write_scripts(directory, _mix(size)),
        [
            "".join(f"call stock_level({place}, 20);" for place in places),
            "".join(f"call order_status({place}, 7, 0);" for place in places),
            "".join(f"call order_status({place}, 0, 7);" for place in places),
        ],
    )


def _mix(size: Size) -> dict[str, tuple[int, str]]:
    district = f"random(1, {DISTRICTS})"
    home = assignments(w=f"random(1, {size.warehouses})", d=district)
    elsewhere = f"(:w + random(0, {size.warehouses - 2})) % {size.warehouses} + 1"
    by_number = uneven(1023, 1, size.customers, 259)
    customer = assignments(c=_choice(60, "0", by_number), name=uneven(255, 0, size.names - 1, 100))

    order = assignments(c=by_number, lines="random(5, 15)")
    for n in LINES:
        item, supplier = uneven(8191, 1, size.items, 7911), _choice(1, elsewhere, ":w")
        order += assignments(**{f"i{n}": item, f"w{n}": supplier, f"q{n}": "random(1, 10)"})
    call = (
        f"call new_order(:w, :d, :c, :lines, {', '.join(f':i{n}, :w{n}, :q{n}' for n in LINES)});"
    )
    # An error would end pgbench's client, so the script itself undoes the order for no such item.
    order += (
        f"\\if random(1, 100) = 1\n\\set i5 0\nbegin;\n{call}\nrollback;\n\\else\n{call}\n\\endif"
    )

    payment = customer + assignments(
        cw=_choice(15, elsewhere, ":w"),
        cd=f"case when :cw = :w then :d else {district} end",
        amount="random(100, 500000)",
    )
    mix = {
        "new_order": (45, order),
        "payment": (43, payment + "call payment(:w, :d, :cw, :cd, :c, :name, :amount);"),
        "order_status": (4, customer + "call order_status(:w, :d, :c, :name);"),
        "delivery": (4, assignments(carrier="random(1, 10)") + "call delivery(:w, :carrier);"),
        "stock_level": (4, assignments(low="random(10, 20)") + "call stock_level(:w, :d, :low);"),
    }
    return {name: (weight, home + script) for name, (weight, script) in mix.items()}


def _choice(percent: int, rare: str, usual: str) -> str:
    return f"case when random(1, 100) <= {percent} then {rare} else {usual} end"
