// Locks and state that belong to the whole process. They work before main, in static destructors,
// and in a forked child, whatever the parent's other threads were doing.
#pragma once

#include <mutex>

#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {

// While one lives, a fork on another thread waits. Use it around a call that takes a C library's
// own lock. They nest. Under one, never wait for a thread that may be about to make its first.
class forks_delayed : immovable {
 public:
  forks_delayed() { begin(); }
  ~forks_delayed() { end(); }

  static void begin();
  static void end();
};

// A mutex that delays forks while it is held, so a child never inherits it locked. Any mutex that
// is held while one of these is locked should be one too.
class process_mutex {
 public:
  void lock() {
    forks_delayed::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    forks_delayed::end();
  }

 private:
  std::mutex mutex_;
};

// A T behind a process_mutex, made at its first use and never destroyed. Declare it `constinit`, in
// place of a static variable: a child would wait for ever for one that was being initialised.
template <class T>
class process_wide {
 public:
  // Holds the lock while it lives.
  class locked : immovable {
   public:
    explicit locked(process_wide& owner) : lock_(owner.mutex_), value_(owner.value_) {
      if (value_ == nullptr) value_ = owner.value_ = new T();
    }
    T& operator*() const { return *value_; }
    T* operator->() const { return value_; }

   private:
    std::lock_guard<process_mutex> lock_;
    T* value_;
  };

  locked lock() { return locked(*this); }

 private:
  process_mutex mutex_;
  T* value_ = nullptr;
};

}  // namespace cordma::detail
