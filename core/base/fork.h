// Keeps fork() from copying the process while another thread holds one of our locks, or is halfway
// through changing what a lock guards. The child does not have that thread, and would wait for
// ever.
#pragma once

namespace tenon {

struct ForkState;

// While a thread is inside one, a fork on another thread waits, for at most a few seconds. Every
// call of the C API is inside one. Code that holds a lock while it runs ops must add its own, which
// closes the windows within it.
class ForkShield {
 public:
  ForkShield() noexcept;
  ~ForkShield();
  ForkShield(const ForkShield&) = delete;
  ForkShield& operator=(const ForkShield&) = delete;

 private:
  ForkState& state_;
};

// Lifts a lone shield around what may take long, and neither holds a lock nor changes anything that
// other threads can reach.
class ForkWindow {
 public:
  ForkWindow() noexcept;
  ~ForkWindow();
  ForkWindow(const ForkWindow&) = delete;
  ForkWindow& operator=(const ForkWindow&) = delete;

 private:
  ForkState& state_;
  bool is_open_;
};

// A window with nothing in it, which costs one load unless a fork is waiting.
void LetForkPass() noexcept;

}  // namespace tenon
