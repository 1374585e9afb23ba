#include "lib/isolation/child.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <trainhost/ext/collective.h>
#include <trainhost/ext/data.h>
#include <trainhost/ext/model.h>
#include <trainhost/ext/optimizer.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <mutex>
#include <thread>

#include "lib/isolation/protocol.hpp"

namespace trainhost::isolation {
namespace {

pid_t own_pid = 0;
std::atomic<bool> is_over = false;

/// Not after destroy, nor from a fork of this process.
bool can_reach_host() { return !is_over && ::getpid() == own_pid; }

/// The link to the host. A process has one, which is never destroyed: threads may still use it.
struct Link final : TensorMemory {
  Link(int shared_file, int lifeline_pipe) : file(shared_file), lifeline(lifeline_pipe) {}

  /// The kernel kills the group when the lifeline closes, unless the host died before it said so.
  [[nodiscard]] bool keeps_waiting() const {
    pollfd pipe{.fd = lifeline};
    if (::poll(&pipe, 1, 0) > 0 && (pipe.revents & POLLHUP) != 0) ::kill(0, SIGKILL);
    return true;
  }

  void* borrow(Block block) override {
    return blocks.try_emplace(block.offset, file, block.offset, block.size).first->second.data();
  }

  const int file, lifeline;
  const std::thread::id training_thread = std::this_thread::get_id();
  const Mapping mapping{file, 0, sizeof(Channel)};
  Channel& channel = *static_cast<Channel*>(mapping.data());
  Mailbox main{channel.main, child_side, std::chrono::seconds(1), [&] { return keeps_waiting(); }};
  Mailbox others{channel.others, child_side, std::chrono::seconds(1), [] { return true; }};
  std::mutex others_mutex;

  Arena call_arena;  ///< until the current call returns
  std::map<uint64_t, Mapping> blocks;

  std::mutex lasting_mutex;
  Arena lasting_arena;
  std::map<uint64_t, void*> lasting;
  std::map<std::string, const void*, std::less<>> extensions;

  Tables tables{};
  trainhost_state state{};
};

Link* host_link = nullptr;

bool is_training_thread() { return std::this_thread::get_id() == host_link->training_thread; }

std::string ask(const Wire& request) {
  const bool is_main = is_training_thread();
  std::unique_lock lock(host_link->others_mutex, std::defer_lock);
  if (!is_main) lock.lock();
  Mailbox& mailbox = is_main ? host_link->main : host_link->others;
  mailbox.send(request.bytes());
  return mailbox.receive();
}

template <class T>
const T* read_lasting(std::string message) {
  const std::lock_guard lock(host_link->lasting_mutex);
  Wire reply(std::move(message), host_link->lasting_arena);
  const auto address = reply.take<uint64_t>();
  void*& known = host_link->lasting[address];
  if (known == nullptr) {
    known = const_cast<T*>(reply.take<const T*>());
  } else if constexpr (std::is_same_v<T, trainhost_parameter_info>) {
    T now{};
    // A plugin may have frozen or thawed it since. The rest of it stays as it was.
    if (reply.is_present(true)) reply(now.struct_size, now.trainable);
    static_cast<T*>(known)->trainable = now.trainable;
  }
  return static_cast<const T*>(known);
}

template <uint32_t Number, class Result, class... Args>
Result stub(const trainhost_host* /*host*/, Args... args) noexcept {
  constexpr bool gives_status = std::is_same_v<Result, trainhost_status>;
  if (!can_reach_host()) {
    if constexpr (gives_status) return TRAINHOST_WRONG_THREAD;
    return Result();
  }
  Wire request;
  request.put(Number);
  Inputs::cross(request, args...);
  std::string message = ask(request);
  if constexpr (Lasting<Result>) {
    return read_lasting<std::remove_const_t<std::remove_pointer_t<Result>>>(std::move(message));
  } else if constexpr (!std::is_void_v<Result>) {
    // What another thread may ask for has no pointers, so the arena stays with one thread.
    Wire reply(std::move(message), host_link->call_arena, host_link);
    const auto result = reply.take<Result>();
    if constexpr (gives_status) {
      if (result == TRAINHOST_OK) Outputs::cross(reply, args...);
    }
    return result;
  }
}

template <uint32_t Number, class Table, class Result, class... Args>
void bind(Result (*Table::*member)(const trainhost_host*, Args...)) {
  std::get<Table>(host_link->tables).*member = stub<Number, Result, Args...>;
}

template <auto... Members, uint32_t... Numbers>
void bind_each(std::integer_sequence<uint32_t, Numbers...> /*numbers*/) {
  (bind<Numbers>(Members), ...);
}

template <auto... Members>
void bind_all(Functions<Members...> /*functions*/) {
  bind_each<Members...>(std::make_integer_sequence<uint32_t, sizeof...(Members)>());
}

const void* extension_of(const trainhost_plugin& plugin, const char* id) {
  return plugin.get_extension == nullptr ? nullptr : plugin.get_extension(id);
}

const void* load_provider(const trainhost_host* host, const char* file, const char* id) {
  void* library = ::dlopen(file, RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, "trainhost_plugin_entry");
  if (entry == nullptr) {
    host->log(host, TRAINHOST_LEVEL_ERROR, ::dlerror());
    return nullptr;
  }
  return extension_of(*reinterpret_cast<decltype(&trainhost_plugin_entry)>(entry)(
                          TRAINHOST_ABI_MAJOR, TRAINHOST_ABI_MINOR),
                      id);
}

const void* get_extension(const trainhost_host* host, const char* id) noexcept {
  if (id == nullptr || !can_reach_host()) return nullptr;
  if (const std::lock_guard lock(host_link->lasting_mutex); host_link->extensions.contains(id))
    return host_link->extensions.find(id)->second;
  if (!is_training_thread()) return nullptr;  // as in the host, which loads libraries only there
  Wire request;
  request.put(uint32_t{finds_extension}, id);
  const auto* file = Wire(ask(request), host_link->call_arena).take<const char*>();
  const void* table = *file == '\0' ? nullptr : load_provider(host, file, id);
  const std::lock_guard lock(host_link->lasting_mutex);
  return host_link->extensions[id] = table;
}

/// One instance of the plugin, which the host calls.
class Server {
 public:
  explicit Server(const trainhost_plugin& plugin)
      : plugin_(sized_copy(plugin)),
        callbacks_(plugin_.callbacks == nullptr ? trainhost_callbacks{}
                                                : sized_copy(*plugin_.callbacks)),
        state_(table<trainhost_state_ext>(TRAINHOST_EXT_STATE)),
        fetch_(table<trainhost_fetch_ext>(TRAINHOST_EXT_FETCH)) {}

  void run() {
    Wire opening;
    opening.put(static_cast<const char*>(nullptr), description());
    host_link->main.send(opening.bytes());
    while (!is_over) {
      Wire request(host_link->main.receive(), host_link->call_arena);
      const auto call = request.take<Call>();
      request(host_link->state);
      Wire reply;
      const trainhost_status status = answer(call, request, reply);
      is_over = call == Call::destroy || (call == Call::create && status != TRAINHOST_OK);
      host_link->main.send(reply.bytes());
      host_link->call_arena.release();
    }
  }

 private:
  template <class Table>
  Table table(const char* id) const {
    const auto* found = static_cast<const Table*>(extension_of(plugin_, id));
    return found == nullptr ? Table{} : sized_copy(*found);
  }

  [[nodiscard]] trainhost_handler handler(uint32_t event) const {
    trainhost_handler slot = nullptr;
    std::memcpy(static_cast<void*>(&slot),
                reinterpret_cast<const char*>(&callbacks_) + handler_offset(event), sizeof slot);
    return slot;
  }

  [[nodiscard]] Description description() const {
    Description it{.plugin = plugin_,
                   .callbacks_size = callbacks_.struct_size,
                   .state = state_,
                   .saves = state_.save != nullptr,
                   .loads = state_.load != nullptr,
                   .fetch_size = fetch_.struct_size};
    while (plugin_.options != nullptr && plugin_.options[it.option_count] != nullptr)
      ++it.option_count;
    for (uint32_t event = 0; event < TRAINHOST_EVENT_COUNT; ++event) {
      if (handler(event) != nullptr) it.events |= 1U << event;
    }
    for (const char* id : {TRAINHOST_EXT_MODEL, TRAINHOST_EXT_DATA, TRAINHOST_EXT_OPTIMIZER,
                           TRAINHOST_EXT_COLLECTIVE}) {
      if (extension_of(plugin_, id) != nullptr) it.provider_extension = id;
    }
    return it;
  }

  /// Runs `body`, which calls the plugin, and opens the reply with its status.
  template <class Body>
  trainhost_status guarded(Wire& reply, Body body) {
    trainhost_status status = TRAINHOST_ERROR;
    try {
      status = body();
    } catch (const std::exception& error) {
      host_.set_error(&host_,
                      (std::string("an exception escaped from it: ") + error.what()).c_str());
    } catch (...) {
      host_.set_error(&host_, "an exception escaped from it");
    }
    reply.put(uint32_t{returned}, status);
    return status;
  }

  void set_up_tables(Wire& request) {
    bind_all(Services());
    host_.get_extension = get_extension;
    host_.state = &host_link->state;
    request(host_.abi_major, host_.abi_minor);
    version_ = request.take<const char*>();
    name_ = request.take<const char*>();
    host_.version = version_.c_str();
    host_.instance_name = name_.c_str();
    size_t index = 0;
    const auto offer = [&](auto& each) {
      request(each.struct_size);
      host_link->extensions[table_ids[index]] =
          each.struct_size == 0 || index == 0 ? nullptr : &each;
      ++index;
    };
    std::apply([&](auto&... each) { (offer(each), ...); }, host_link->tables);
  }

  trainhost_status save(Wire& reply) {
    std::string bytes;
    const trainhost_writer writer{
        TRAINHOST_WRITER_STRUCT_SIZE, 0, &bytes,
        [](const trainhost_writer* self, const void* more, uint64_t size) noexcept {
          static_cast<std::string*>(self->host_data)->append(static_cast<const char*>(more), size);
          return trainhost_status{TRAINHOST_OK};
        }};
    const trainhost_status status = guarded(reply, [&] { return state_.save(self_, &writer); });
    const char* data = bytes.data();
    reply.put(uint64_t{bytes.size()});
    reply.array(data, bytes.size());
    return status;
  }

  trainhost_status answer(Call call, Wire& request, Wire& reply) {
    trainhost_status status = TRAINHOST_OK;
    switch (call) {
      case Call::create:
        set_up_tables(request);
        return guarded(reply, [&] {
          return plugin_.create == nullptr ? status : plugin_.create(&host_, &self_);
        });
      case Call::event: {
        auto event = request.take<trainhost_event>();
        event.state = &host_link->state;
        trainhost_control control{.struct_size = TRAINHOST_CONTROL_STRUCT_SIZE};
        status = guarded(reply, [&] { return handler(event.type)(self_, &event, &control); });
        reply(control);
        return status;
      }
      case Call::save: return save(reply);
      case Call::load: {
        const auto version = request.take<uint32_t>();
        const auto size = request.take<uint64_t>();
        const char* bytes = nullptr;
        request.array(bytes, size);
        return guarded(reply, [&] { return state_.load(self_, version, bytes, size); });
      }
      case Call::fetch: {
        const auto wanted = request.take<trainhost_fetch_request>();
        const char* folder = nullptr;
        status = guarded(reply, [&] { return fetch_.fetch(self_, &wanted, &folder); });
        if (status == TRAINHOST_OK) reply(folder);
        return status;
      }
      case Call::destroy: break;
    }
    return guarded(reply, [&] {
      if (plugin_.destroy != nullptr) plugin_.destroy(self_);
      return status;
    });
  }

  const trainhost_plugin plugin_;
  const trainhost_callbacks callbacks_;
  const trainhost_state_ext state_;
  const trainhost_fetch_ext fetch_;
  trainhost_host& host_ = std::get<trainhost_host>(host_link->tables);
  void* self_ = &host_;
  std::string version_, name_;
};

/// A scheduler may signal every process of a job, and it is for the host to end the plugin. Unlike
/// SIG_IGN, this does not pass to the programs that the plugin starts.
void leave_signals_to_the_host() {
  struct sigaction action{};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int signal) {
    if (::getpid() == own_pid) return;
    ::signal(signal, SIG_DFL);
    ::raise(signal);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2})
    ::sigaction(signal, &action, nullptr);
}

template <class Body>
int with_link(Body body) noexcept {
  const char* numbers = std::getenv(channel_variable);
  int file = -1;
  int lifeline = -1;
  if (host_link != nullptr || numbers == nullptr ||
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the host wrote them
      std::sscanf(numbers, "%d,%d", &file, &lifeline) != 2) {
    std::fputs("error: only trainhost starts this program. See its key isolate\n", stderr);
    return 2;
  }
  try {
    ::fcntl(file, F_SETFD, FD_CLOEXEC);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // in case the plugin closes the lifeline
    own_pid = ::getpid();
    leave_signals_to_the_host();
    host_link = new Link(file, lifeline);
    return body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: an isolated plugin lost its host: %s\n", error.what());
    return 1;
  }
}

}  // namespace
}  // namespace trainhost::isolation

int trainhost_serve_plugin(const trainhost_plugin* plugin) {
  return trainhost::isolation::with_link([&] {
    trainhost::isolation::Server(*plugin).run();
    return 0;
  });
}

int trainhost_refuse_plugin(const char* message) {
  return trainhost::isolation::with_link([&] {
    trainhost::isolation::Wire opening;
    opening.put(message == nullptr ? "" : message);
    trainhost::isolation::host_link->main.send(opening.bytes());
    return 2;
  });
}
