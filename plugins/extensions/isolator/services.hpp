// Answers a child's calls to the host table, by making them.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "base/interfaces/isolator.hpp"
#include "lib/isolation/protocol.hpp"
#include "loans.hpp"
#include "process.hpp"

namespace trainhost::isolation {

class HostServices {
 public:
  /// Starts a thread for the calls of the plugin's own threads. The host treats that thread as it
  /// would theirs, so it refuses the same functions.
  HostServices(const IsolatedLibrary::Request& request, Process& process);
  ~HostServices();

  /// What the child needs to build its host table.
  void describe_host(Wire& wire) const;
  /// The reply to a message that starts with `number`.
  std::string answer(uint32_t number, Wire& request);
  /// For a child that has died: releases its holds and removes its status lines.
  void clean_up();

  Loans loans;

 private:
  template <auto... Members>
  std::string dispatch(Functions<Members...> functions, uint32_t number, Wire& request);
  template <auto Member, class Table, class Result, class... Args>
  void serve(Result (*Table::*member)(const trainhost_host*, Args...), Wire& request, Wire& reply);
  template <auto Member, class Call, class... Args>
  auto invoke(Call call, Args... args);

  trainhost_status lend(trainhost_status status, const DLTensor* tensor, Loans::Kind kind);
  void serve_other_threads();
  void stop_thread();
  [[nodiscard]] bool is_training_thread() const {
    return std::this_thread::get_id() == training_thread_;
  }

  const IsolatedLibrary::Request request_;
  const trainhost_host* const host_;
  Process& process_;
  Tables tables_{};
  const void* last_predictions_ = nullptr;
  std::mutex holds_mutex_;
  std::multiset<fs::path> holds_;

  const std::thread::id training_thread_ = std::this_thread::get_id();
  std::atomic<bool> is_stopping_ = false;
  Mailbox others_;
  std::thread thread_;
};

}  // namespace trainhost::isolation
