#include "services.hpp"

#include <trainhost/cpp/error.hpp>

namespace trainhost::isolation {
namespace {

template <auto Member>
struct Tag {};
template <auto Member, auto... Others>
constexpr bool is_one_of = (std::is_same_v<Tag<Member>, Tag<Others>> || ...);

/// The host tells checkpoints apart by this.
fs::path folder_name(const char* folder) {
  return (fs::path(folder == nullptr ? "" : folder) / "")
      .lexically_normal()
      .parent_path()
      .filename();
}

}  // namespace

HostServices::HostServices(const IsolatedLibrary::Request& request, Process& process)
    : loans(process.shared_file()),
      request_(request),
      host_(request.host),
      process_(process),
      others_(process.channel().others, host_side, std::chrono::seconds(1),
              [this] { return !is_stopping_; }) {
  size_t index = 0;
  const auto find = [&]<class Table>(Table& table) {
    const void* found = index == 0 ? host_ : host_->get_extension(host_, table_ids[index]);
    if (found != nullptr) table = sized_copy(*static_cast<const Table*>(found));
    ++index;
  };
  std::apply([&](auto&... each) { (find(each), ...); }, tables_);
  thread_ = std::thread([this] { serve_other_threads(); });
}

HostServices::~HostServices() { stop_thread(); }

void HostServices::stop_thread() {
  if (is_stopping_.exchange(true)) return;
  others_.interrupt();
  thread_.join();
}

void HostServices::serve_other_threads() {
  try {
    for (;;) {
      Arena arena;
      Wire request(others_.receive(), arena);
      if (is_stopping_) return;
      others_.send(answer(request.take<uint32_t>(), request));
    }
  } catch (const std::exception&) {
    if (!is_stopping_) process_.kill();  // the next call reports it
  }
}

void HostServices::describe_host(Wire& wire) const {
  wire.put(host_->abi_major, host_->abi_minor, host_->version, host_->instance_name);
  std::apply([&](const auto&... each) { wire.put(each.struct_size...); }, tables_);
}

void HostServices::clean_up() {
  stop_thread();
  for (const fs::path& name : holds_)
    std::get<trainhost_holds_ext>(tables_).release(host_, name.c_str());
  if (const auto set_status = std::get<trainhost_console_ext>(tables_).set_status)
    set_status(host_, "");
}

trainhost_status HostServices::lend(trainhost_status status, const DLTensor* tensor,
                                    Loans::Kind kind) {
  if (status != TRAINHOST_OK) return status;
  if (tensor->device.device_type != kDLCPU) {
    host_->set_error(host_,
                     "an isolated plugin can read tensors on a GPU, but not write them. Run it "
                     "without isolation");
    return TRAINHOST_ERROR;
  }
  loans.lend_to_write(*tensor, kind);
  return status;
}

/// Calls the host's function. Most need nothing more.
template <auto Member, class Call, class... Args>
auto HostServices::invoke(Call call, Args... args) {
  using Tensors = trainhost_tensors_ext;
  using Training = trainhost_training_ext;
  using Inference = trainhost_inference_ext;
  [[maybe_unused]] const std::tuple all(args...);
  if constexpr (is_one_of<Member, &Tensors::weights, &Tensors::gradient>) {
    const auto [name, access, out] = all;
    if (access == TRAINHOST_WRITE) return lend(call(host_, args...), out, Loans::Kind::written);
    return call(host_, name, access == TRAINHOST_READ ? uint32_t{TRAINHOST_READ_ON_CPU} : access,
                out);
  } else if constexpr (is_one_of<Member, &Training::evaluation_weights>) {
    return lend(call(host_, args...), std::get<DLTensor*>(all), Loans::Kind::evaluation_weights);
  } else if constexpr (is_one_of<Member, &Training::drop_evaluation_weights>) {
    const trainhost_status status = call(host_);
    if (status == TRAINHOST_OK) loans.take_back_all(Loans::Kind::evaluation_weights);
    return status;
  } else if constexpr (is_one_of<Member, &Inference::forward, &Inference::generate>) {
    if (!is_training_thread()) return call(host_, args...);
    const Loans::Preview preview(loans);
    const trainhost_status status = call(host_, args...);
    if constexpr (is_one_of<Member, &Inference::forward>) {
      // One handler may run the model over a whole data set.
      const DLTensor* fresh = status == TRAINHOST_OK ? std::get<2>(all)->predictions : nullptr;
      loans.take_back(std::exchange(last_predictions_, fresh == nullptr ? nullptr : fresh->data));
    }
    return status;
  } else if constexpr (is_one_of<Member, &trainhost_holds_ext::hold>) {
    const std::lock_guard lock(holds_mutex_);
    const trainhost_status status = call(host_, args...);
    if (status == TRAINHOST_OK) holds_.insert(folder_name(args...));
    return status;
  } else if constexpr (is_one_of<Member, &trainhost_holds_ext::release>) {
    const std::lock_guard lock(holds_mutex_);
    holds_.extract(folder_name(args...));
    return call(host_, args...);
  } else {
    return call(host_, args...);
  }
}

template <auto Member, class Table, class Result, class... Args>
void HostServices::serve(Result (*Table::*member)(const trainhost_host*, Args...), Wire& request,
                         Wire& reply) {
  const auto call = std::get<Table>(tables_).*member;
  if (call == nullptr) throw DamagedMessage();
  const auto run = [&](Args... args) {
    Inputs::cross(request, args...);
    if constexpr (std::is_void_v<Result>) {
      invoke<Member>(call, args...);
    } else {
      const Result result = invoke<Member>(call, args...);
      if constexpr (Lasting<Result>) reply.put(reinterpret_cast<uint64_t>(result));
      reply.put(result);
      if constexpr (std::is_same_v<Result, trainhost_status>) {
        if (result == TRAINHOST_OK) Outputs::cross(reply, args...);
      }
    }
  };
  run(Args{}...);
}

template <auto... Members>
std::string HostServices::dispatch(Functions<Members...> /*functions*/, uint32_t number,
                                   Wire& request) {
  Wire reply(&loans);
  uint32_t index = 0;
  const bool is_known =
      ((index++ == number && (serve<Members>(Members, request, reply), true)) || ...);
  if (!is_known) throw DamagedMessage();
  return reply.bytes();
}

std::string HostServices::answer(uint32_t number, Wire& request) {
  if (number != finds_extension) return dispatch(Services(), number, request);
  const auto* id = request.take<const char*>();
  if (id == nullptr) throw DamagedMessage();
  Wire reply;
  reply.put(request_.find_provider(id).c_str());
  return reply.bytes();
}

}  // namespace trainhost::isolation
