"""Each case is the rest of a class with the mutexes a, b and c, and the edges that it has."""

import re

import pytest

CLASS = """
using Guard = std::lock_guard<std::mutex>;
using Lock = std::unique_lock<std::mutex>;
using Again = std::lock_guard<std::recursive_mutex>;
using Task = std::function<void()>;
struct Quiet {{ void Run() {{}} }};
struct Loud {{ virtual void Run() {{ Guard g(m); }} std::mutex m; }};
struct Shop {{
  std::mutex a, b, c;
  std::recursive_mutex r;
  std::condition_variable cv;
  Task task;
  void TakeB() {{ Guard g(b); }}
  {}
}};
"""

GUARDS = {
    "nested": ("void F() { Guard x(a); Guard y(b); Guard z(c); }", "ab ac bc"),
    "in turn": ("void F() { { Guard x(a); } Guard y(b); }", ""),
    "spellings": ("void F() { std::lock_guard x{this->a}; const std::shared_lock<std::mutex> y(Shop::b); }", "ab"),
    "auto": ("void F() { auto x = std::unique_lock<std::mutex>(a); auto y = Lock{b}; TakeC(); }", "ab"),
    "temporary": ("void F() { std::lock_guard<std::mutex>{a}; TakeB(); }", ""),
    "unlock": ("void F() { Lock x(a); x.unlock(); TakeB(); x.lock(); Guard z(c); }", "ac"),
    "relock under another": ("void F() { Lock x(a); Guard y(b); x.unlock(); x.lock(); }", "ab ba"),
    "bare": ("void F() { a.lock(); TakeB(); a.unlock(); Guard z(c); }", "ab"),
    "scoped_lock": ("void F() { Guard z(c); std::scoped_lock both(a, b); }", "ca cb"),
    "after scoped_lock": ("void F() { std::scoped_lock both{a, b}; Guard z(c); }", "ac bc"),
    "deferred": ("void F() { Lock x(a, std::defer_lock); Guard y(b); x.lock(); }", "ba"),
    "std::lock": (
        "void F() { { Lock x(a, std::defer_lock), y(c, std::defer_lock); std::lock(x, y); TakeB(); } Guard z(a); }",
        "ab cb",
    ),
    "adopted": (
        "void F() { { std::lock(a, b); Guard x(a, std::adopt_lock); Guard y(b, std::adopt_lock); } Guard z(c); }",
        "",
    ),
    "try_lock": ("void F() { Guard z(c); if (a.try_lock()) { TakeB(); a.unlock(); } }", "ab cb"),
    "failed try_lock": ("void F() { if (!a.try_lock()) { TakeB(); return; } a.unlock(); }", ""),
    "try_to_lock": ("void F() { Guard z(c); Lock x(a, std::try_to_lock); if (!x.owns_lock()) TakeB(); }", "cb"),
    "assigned": ("void F() { Lock x; { x = Lock(a); } TakeB(); x.unlock(); Guard z(c); }", "ab"),
    "moved": ("void F() { Lock x(a); { Lock y(std::move(x)); } TakeB(); }", ""),
    "alias": ("void F() { auto& m = a; std::mutex* p = &b; Guard x(m); Guard y(*p); }", "ab"),
    "unshared local": ("void F() { Lock x(a); std::mutex own; Guard y(own); x.unlock(); x.lock(); }", ""),
}
PATHS = {
    "one branch unlocks": ("void F(bool p) { Lock x(a); if (p) x.unlock(); TakeB(); }", "ab"),
    "both unlock": ("void F(bool p) { Lock x(a); if (p) x.unlock(); else { x.unlock(); } TakeB(); }", ""),
    "early return": ("void F(bool p) { Lock x(a); if (p) return; else x.unlock(); TakeB(); }", ""),
    "unlock and return": ("void F(bool p) { Lock x(a); if (p) { x.unlock(); return; } TakeB(); }", "ab"),
    "same test twice": ("void F(bool p) { Lock x(a); if (p) x.unlock(); if (p) x.lock(); }", ""),
    "next round": ("void F() { Lock x(a, std::defer_lock); while (go) { TakeB(); x.lock(); } }", "ab"),
    "break": ("void F() { for (;;) { Guard x(a); if (p) break; if (q) continue; } TakeB(); }", ""),
    "held at break": ("void F() { while (true) { a.lock(); if (p) break; a.unlock(); } TakeB(); a.unlock(); }", "ab"),
    "do once": ("void F() { do { a.lock(); } while (false); TakeB(); a.unlock(); }", "ab"),
    "switch": ("void F(int n) { switch (n) { case 1: { Guard x(a); break; } default: TakeB(); } }", ""),
    "fall through": ("void F(int n) { switch (n) { case 1: a.lock(); case 2: TakeB(); } }", "ab"),
    "if with initialiser": ("void F() { if (Guard x(a); p) { TakeB(); } Guard z(c); }", "ab"),
    "catch": ("void F() { Guard x(a); try { Guard z(c); throw 1; } catch (...) { TakeB(); } }", "ab ac"),
    "goto": ("void F() { Guard x(a); goto end; end: TakeB(); }", "ab"),
    "macro argument": ("void F() { Guard x(a); RETURN_IF_ERROR(TakeB()); }", "ab"),
    "comment and string": ('void F() { Guard x(a); /* TakeB(); */ Say("TakeB(); //"); Guard z(c); }', "ac"),
}
CALLS = {
    "two deep": ("void G() { TakeB(); } void F() { Guard x(a); this->G(); }", "ab"),
    "recursion": ("void G() { if (p) H(); } void H() { G(); TakeB(); } void F() { Guard x(a); G(); }", "ab"),
    "other class's method": ("Quiet q; void F() { Guard x(a); q.Run(); }", ""),
    "smart pointer": ("std::unique_ptr<Loud> p; void F() { Guard x(a); p.get()->Run(); }", "am"),
    "map": ("std::map<int, std::shared_ptr<Loud>> v; void F() { Guard x(a); v.find(1)->second->Run(); }", "am"),
    "iterator": ("std::map<int, Loud>::iterator it; void F() { Guard x(a); it->second.Run(); }", "am"),
    "range": ("std::map<int, Loud> v; void F() { Guard x(a); for (auto& [k, each] : v) each.Run(); }", "am"),
    "cast": ("void F(void* p) { Guard x(a); static_cast<Loud*>(p)->Run(); }", "am"),
    "override": (
        "struct Louder : Loud { void Run() override { Guard g(n); } std::mutex n; };"
        "void F(Loud* p) { Guard x(a); p->Run(); }",
        "am an",
    ),
    "overload by count": ("void G(int n) { TakeB(); } void G() {} void F() { Guard x(a); G(); }", ""),
    "overload by type": ("void G(Loud* p) { TakeB(); } void G(Quiet* p) {} void F(Quiet* q) { Guard x(a); G(q); }", ""),
    "default argument": ("void G(int n = 0) { TakeB(); } void F() { Guard x(a); G(); }", "ab"),
    "getter": ("std::mutex* B() { return &b; } void F() { Guard x(a); Guard y(*B()); }", "ab"),
    "mutex parameter": ("void G(std::mutex& p, std::mutex& q) { Guard x(p); Guard y(q); } void F() { G(c, a); }", "ca"),
    "released through a parameter": (
        "void G(Lock* held) { held->unlock(); TakeB(); { Guard again(a); } held->lock(); }"
        "void F() { Lock x(a); G(&x); Guard z(c); }",
        "ac",
    ),
    "released two deep": (
        "void H(Lock& l) { l.unlock(); } void G(Lock& l) { H(l); TakeB(); } void F() { Lock x(a); G(x); TakeB(); }",
        "",
    ),
    "released too late": ("void G(Lock& l) { TakeB(); l.unlock(); } void F() { Lock x(a); G(x); }", "ab"),
    "taken through a parameter": (
        "void G(Lock& l) { l.lock(); } void F() { { Lock x(a, std::defer_lock); G(x); TakeB(); } Guard z(c); }",
        "ab",
    ),
    "returned guard": (
        "Lock Hold() { Lock x(a); return x; } void F() { { auto x = Hold(); TakeB(); } Guard z(c); }",
        "ab",
    ),
    "own guard class": (
        "struct Keeper { Keeper(std::mutex& m) : p(m) { p.lock(); } ~Keeper() { p.unlock(); } std::mutex& p; };"
        "void F() { { Keeper k(a); TakeB(); } Guard z(c); }",
        "ab",
    ),
    "destructor": ("struct D { ~D() { Guard g(n); } std::mutex n; }; void F() { Guard x(a); D d; }", "an"),
    "constructor": (
        "struct D { D(int) { Guard g(n); } std::mutex n; }; void F() { Guard x(a); std::make_unique<D>(1); }",
        "an",
    ),
    "comparator": (
        "struct Less { bool operator()(Loud* p, Loud* q) { p->Run(); } };"
        "std::priority_queue<Loud*, std::vector<Loud*>, Less> heap; void F() { Guard x(a); heap.pop(); }",
        "am",
    ),
}
CALLBACKS = {
    "stored, not run": ("void F() { Guard x(a); task = [this] { TakeB(); }; }", ""),
    "body of one never run": ("void F() { task = [this] { Guard x(a); TakeB(); }; }", "ab"),
    "run later": ("void F() { Guard z(c); task(); } void G() { Guard x(a); task = [this] { TakeB(); }; }", "cb"),
    "run at once": ("void F() { Guard x(a); [&] { TakeB(); }(); }", "ab"),
    "local": ("void F() { auto f = [&] { TakeB(); }; Guard x(a); f(); }", "ab"),
    "setter and queue": (
        "std::queue<Task> q; void Add(Task t) { q.push(std::move(t)); } void G() { Add([this] { TakeB(); }); }"
        "void F() { Guard x(a); const Task next = q.front(); next(); }",
        "ab",
    ),
    "members of one type apart": (
        "Task other; void G() { task = [] {}; other = [this] { TakeB(); }; } void F() { Guard x(a); task(); }",
        "",
    ),
    "parameters by call": (
        "void Do(Task t) { t(); } void G() { Do([this] { TakeB(); }); } void F() { Guard x(a); Do([] {}); }",
        "",
    ),
    "template": ("template <class T> void Do(T t) { Guard x(a); t(); } void F() { Do([&] { TakeB(); }); }", "ab"),
    "map of callbacks": (
        "std::map<int, Task> v; void G() { v[1] = [this] { TakeB(); }; }"
        "void F() { Guard x(a); for (auto& each : v) each.second(); }",
        "ab",
    ),
    "member of a struct": (
        "struct Job { int n; Task run; }; std::vector<Job> v; void G() { v.push_back(Job{1, [this] { TakeB(); }}); }"
        "void F() { Guard x(a); v.back().run(); }",
        "ab",
    ),
    "bind": ("void G() { task = std::bind(&Shop::TakeB, this); } void F() { Guard x(a); task(); }", "ab"),
    "default member": ("Task t = [this] { TakeB(); }; void F() { Guard x(a); t(); }", "ab"),
    "captured callback": ("void F() { Task t = [&] { TakeB(); }; auto u = [v = t] { v(); }; Guard x(a); u(); }", "ab"),
    "captured guard": ("void F() { Lock x(a); auto f = [&] { x.unlock(); TakeB(); }; f(); }", ""),
    "thread": ("void F() { Guard x(a); std::thread t([this] { TakeB(); }); std::async(&Shop::TakeB, this); }", ""),
    "algorithm": ("void F() { Guard x(a); std::for_each(v.begin(), v.end(), [&](int) { TakeB(); }); }", "ab"),
    "predicate": ("void F() { Lock x(a); cv.wait_for(x, delay, [this] { TakeB(); return true; }); }", "ab"),
    "waking under another lock": ("void F() { Lock x(a); Guard y(b); cv.wait(x); }", "ab ba"),
}
REENTRY = {
    "direct": ("void F() { Again x(r); Guard y(a); Again z(r); }", "ra"),
    "through a call": ("void G() { Again z(r); } void F() { Again x(r); Guard y(a); G(); }", "ra"),
    "always called with it": ("void G() { Guard y(a); Again z(r); } void F() { Again x(r); G(); }", "ra"),
    "once called without it": (
        "void G() { Guard y(a); Again z(r); } void F() { Again x(r); G(); } void H() { G(); }",
        "ar ra",
    ),
    "also a thread": (
        "void G() { Guard y(a); Again z(r); } void F() { Again x(r); G(); std::thread t(&Shop::G, this); }",
        "ar ra",
    ),
    "plain mutex waits for itself": ("void F() { Guard y(b); TakeB(); }", "bb"),
}
CASES = GUARDS | PATHS | CALLS | CALLBACKS | REENTRY


def short(edges):
    return " ".join(sorted(re.sub(r"\w+::", "", edge.held + " " + edge.taken).replace(" ", "") for edge in edges))


@pytest.mark.parametrize("case", CASES)
def test_edges(audit, case):
    code, expected = CASES[case]
    found = audit(CLASS.format(code))
    assert short(found.graph.edges) == expected
    assert found.graph.same_name == ()
    assert [gap for gap in found.not_followed if "no definition" not in gap] == []


@pytest.mark.parametrize(
    "code",
    [
        "void F(Shop& other) { Guard x(b); Guard y(other.b); }",
        "void F(Shop* other) { Guard x(b); other->TakeB(); }",
        "Shop* next; void F(Shop* at) { Guard x(at->b); at = at->next; Guard y(at->b); }",
        "std::vector<std::mutex> v; void F() { Guard x(v[0]); Guard y(v[1]); }",
        "void F(Shop& other) { Again x(r); Again y(other.r); }",
    ],
)
def test_two_locks_of_one_name_are_listed_apart(audit, code):
    graph = audit(CLASS.format(code)).graph
    assert (graph.edges, graph.cycles) == ((), ())
    assert [edge.held == edge.taken for edge in graph.same_name] == [True]
