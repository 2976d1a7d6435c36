import sys

import pytest

from stallproof.checks.audit.source_locks.compare import audit_source
from stallproof.spec.errors import MAX_FILE_BYTES, InputError, LimitError
from stallproof.spec.results.verdicts import LockEdge, LockGraph

HEADER = """namespace triton { namespace core {
class Bank {
 public:
  class Vault {
    void Open();
    void Count();
    void Close();
    std::mutex door_, ledger_, alarm_;
  };
};
}}
"""
OPEN = """namespace triton { namespace core {
void Bank::Vault::Open() {
  std::lock_guard<std::mutex> lk(door_);
  Count();
}
void Bank::Vault::Count() {
  std::lock_guard<std::mutex> lk(ledger_);
}
}}
"""
DOOR, LEDGER, ALARM = "Vault::door_", "Vault::ledger_", "Vault::alarm_"
FILE = "src/rate_limiter.cc"


def close(*mutexes):
    return f"void Bank::Vault::Close() {{ {' '.join(f'std::unique_lock {m}lock({m});' for m in mutexes)} }}\n"


@pytest.fixture
def bank(audit):
    return lambda more="", others=None, **kw: audit(OPEN + more, {"rate_limiter.h": HEADER} | (others or {}), **kw)


def test_an_edge_has_its_line_and_the_calls_between(bank):
    found = bank()
    assert found.graph == LockGraph((LockEdge(DOOR, LEDGER, FILE, 7, (f"Vault::Count ({FILE}:4)",)),), ())
    assert found.not_followed == ()


def test_an_inversion_is_a_cycle_and_its_cure_is_not(bank):
    assert bank(close("ledger_", "door_")).graph.cycles == ((DOOR, LEDGER),)
    assert bank(close("door_", "ledger_")).graph.cycles == ()


def test_longer_cycles_through_the_same_inversion_are_left_out(bank):
    assert bank(close("ledger_", "alarm_", "door_")).graph.cycles == ((DOOR, LEDGER),)


def test_a_cycle_of_three(bank):
    found = bank(close("ledger_", "alarm_") + close("alarm_", "door_").replace("Close", "Leave"))
    assert found.graph.cycles == ((ALARM, DOOR, LEDGER),)


def test_differences_from_the_reference(bank):
    reference = LockGraph((LockEdge(DOOR, LEDGER), LockEdge(ALARM, DOOR)), (), (LockEdge(DOOR, DOOR),))
    found = bank(close("ledger_", "alarm_"), reference=reference)
    assert found.only_in_source == (LockEdge(LEDGER, ALARM, FILE, 10),)
    assert found.only_in_reference == (LockEdge(ALARM, DOOR), LockEdge(DOOR, DOOR))


def test_other_files_count_only_where_they_touch_the_scheduler(bank):
    teller = """struct Teller { std::mutex till_, pen_; Bank::Vault* vault_;
      void Pay() { std::scoped_lock a(till_); vault_->Count(); }
      void Sign() { std::scoped_lock a(till_); std::scoped_lock b(pen_); }
      void Blot() { std::scoped_lock b(pen_); std::scoped_lock a(till_); } };"""
    others = {"front/teller.h": teller, "test/vault_test.cc": close("ledger_", "door_")}
    assert [(edge.held, edge.taken) for edge in bank(others=others).graph.edges] == [(DOOR, LEDGER)]
    calls_back = "void Bank::Vault::Tell(Teller* t) { std::scoped_lock a(ledger_); t->Sign(); }"
    assert ("Teller::till_", LEDGER) in bank(calls_back, others).graph.cycles


def test_classes_of_one_name_keep_their_locks_apart(audit):
    inner = """struct {} {{ struct Q {{ std::mutex a, b;
      void F() {{ std::scoped_lock x({}); std::scoped_lock y({}); }} }}; }};"""
    graph = audit(inner.format("One", "a", "b") + inner.format("Two", "b", "a")).graph
    assert [edge.held for edge in graph.edges] == ["One::Q::a", "Two::Q::b"]
    assert graph.cycles == ()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("hook();", "`hook` is a callback whose target is unknown"),
        ("request->on_done();", "`request->on_done` is a callback whose target is unknown"),
        ("auto& done = request->on_done; done();", "`done` is a callback whose target is unknown"),
        ("mystery->Count();", "the class of the object in `mystery->Count()` is unknown"),
        ("Elsewhere(1);", "no definition of `Elsewhere` was found"),
        ("Close();", "no definition of `Vault::Close` was found"),
        ("std::lock_guard<std::mutex> b(*mystery);", "which mutex"),
        ("mystery.lock();", "which mutex"),
        ("absl::MutexLock b(&door_);", "hands a mutex"),
        ("pool->Post([this] { Open(); });", "hands a callback"),
        ("HOLD(door_);", "the macro `HOLD` takes"),
        ("REOPEN();", "the macro `REOPEN` calls `Open`"),
        ("std::optional<std::unique_lock<std::mutex>> maybe;", "keeps a guard"),
        ("int x = = 3;", "a parse error"),
    ],
)
def test_what_is_not_followed_is_listed(bank, code, reason):
    request = """#define HOLD(m) \\\n std::lock_guard<std::mutex> held(m)\n#define REOPEN() Open()
      struct Request { std::function<void()> on_done; void Set() { on_done = [] {}; } };"""
    function = f"void Bank::Vault::Go(Request* request, std::function<void()> hook) {{ alarm_.lock();\n{code}\n}}"
    (gap,) = bank(function, {"request.h": request}).not_followed
    assert gap.startswith(f"{FILE}:11: ")
    assert reason in gap


def test_a_call_with_no_lock_held_is_no_gap_until_a_caller_holds_one(bank):
    unlocked = "void Bank::Vault::Close() { Elsewhere(); }\n"
    assert bank(unlocked).not_followed == ()
    assert len(bank(unlocked + "void Bank::Vault::Go() { std::scoped_lock a(door_); Close(); }").not_followed) == 1


def test_a_call_after_the_callers_lock_is_let_go_is_no_gap(bank):
    code = """void Pause(std::unique_lock<std::mutex>& held) { held.unlock(); Elsewhere(); held.lock(); }
      void Bank::Vault::Close() { std::unique_lock a(door_); Pause(a); }"""
    assert bank(code).not_followed == ()


def test_preprocessor_and_export_macros_cause_no_parse_error(bank):
    found = bank("""TRITONAPI_DECLSPEC Error* Bank::Vault::Close(int a
#ifdef TRITON_ENABLE_METRICS
  , int b
#endif
) {
  std::scoped_lock first(ledger_);
#ifdef _WIN32
  std::scoped_lock second(door_);
#elif defined(TRITON_ENABLE_GPU)
  std::scoped_lock second(alarm_);
#else
  std::scoped_lock second(door_);
#endif
}""")
    assert found.graph.edges[1:] == (LockEdge(LEDGER, ALARM, FILE, 19),)
    assert found.not_followed == (f"{FILE}:21: only another build compiles this branch of an #if",)


def test_a_parse_error_hides_nothing_else(bank):
    found = bank("void Broken() { int x = = 3; }\n" + close("ledger_", "door_"), {"junk.cc": bytes(range(256))})
    assert found.graph.cycles == ((DOOR, LEDGER),)
    assert [gap.split(" ")[0] for gap in found.not_followed] == [f"{FILE}:10:"]


def test_deep_nesting_is_a_gap(bank):
    (gap,) = bank(f"int Deep() {{ return {'(' * 2000}1{')' * 2000}; }}").not_followed
    assert "nested too deeply" in gap


def test_a_missing_part_is_a_gap_and_src_itself_is_accepted(checkout):
    source = checkout("") / "src"
    (source / "payload.cc").unlink()
    assert audit_source(source, LockGraph((), ())).not_followed == (
        "payload.cc: this part of the scheduler is missing",
    )


@pytest.mark.parametrize(("name", "cause"), [("absent", "not a folder"), ("src/docs", "no Triton scheduler source")])
def test_a_wrong_folder(checkout, name, cause):
    with pytest.raises(InputError, match=cause):
        audit_source(checkout("", {"docs/main.cc": ""}) / name, LockGraph((), ()))


def test_a_file_past_the_limit(audit):
    with pytest.raises(LimitError, match="16 MiB"):
        audit(b" " * (MAX_FILE_BYTES + 1))


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tree_sitter_cpp", None)
    with pytest.raises(InputError, match=r"pip install .*\[source\]"):
        audit_source(tmp_path, LockGraph((), ()))
