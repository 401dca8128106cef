#include "daemon/app/reloader.hpp"

namespace farheap::daemon {

void Reloader::reload(Task done) {
  if (!reader_) reader_.emplace(loop_);
  const auto fresh = std::make_shared<Settings>();
  const auto on_loaded = [this, fresh, done = std::move(done)](const std::optional<Failure>& failure) {
    if (failure) {
      log::error("the settings stay as they were: ", failure->what());
    } else {
      apply(*fresh);
    }
    done();
  };
  reader_->submit([this, fresh] { *fresh = load_(); }, on_loaded);
}

void Reloader::apply(const Settings& fresh) const {
  log::change(fresh.log, fresh.log_format);
  const Settings::Choice& level = fresh.choices.at("log");
  log::info("read the settings again: log is ", level.text, " (", level.origin, ')');
  for (const auto& [key, choice] : fresh.choices) {
    if (key != "log" && key != "log_format" && choice.text != running_.choices.at(key).text)
      log::warning("the setting ", key, " has changed, which takes effect when the daemon is restarted");
  }
}

}  // namespace farheap::daemon
