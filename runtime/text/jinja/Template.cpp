#include "runtime/text/jinja/Template.h"

#include "runtime/text/jinja/Builtins.h"
#include "runtime/text/jinja/Limits.h"
#include "runtime/text/jinja/Operators.h"
#include "runtime/text/jinja/Printing.h"

#include <algorithm>
#include <deque>
#include <span>

namespace mlxcel::text::jinja {
namespace {

/// A loop's body, a macro's and a captured block each have their own variables; an `if` has not.
struct Scope : std::enable_shared_from_this<Scope> {
  explicit Scope(Scope *parent) : parent(parent) {}

  Value find(std::string_view name) const {
    for (const Scope *scope = this; scope; scope = scope->parent) {
      Budget::spendBytes(scope->variables.size() * (1 + name.size() / 16));
      for (const auto &[key, value] : scope->variables)
        if (key.str() == name)
          return value;
    }
    return {};
  }

  Scope *parent;
  Dict variables;
};

enum class Flow : uint8_t { Next, Break, Continue };

class Interpreter {
public:
  MarkedText run(const Node &root, const Dict &variables) {
    auto scope = std::make_shared<Scope>(nullptr);
    scope->variables = globalFunctions();
    Value makeDict = scope->find("dict");
    assign(scope->variables, Value::string("namespace"),
           Value::function([this, makeDict](const Arguments &arguments) {
             return Value::namespaceOf(
                 namespaces.emplace_back(makeDict.asFunction()(arguments).asDict()));
           }));
    for (const auto &[name, value] : variables)
      assign(scope->variables, name, value);
    MarkedText out;
    execute(root, *scope, out);
    return out;
  }

  int line = 1;

private:
  Flow execute(const Node &node, Scope &scope, MarkedText &out) {
    Nesting nesting(depth);
    Budget::spend(1);
    line = node.line;
    const std::vector<Node> &children = node.children;
    switch (node.kind) {
    case Node::Block:
      for (const Node &statement : children)
        if (Flow flow = execute(statement, scope, out); flow != Flow::Next)
          return flow;
      break;
    case Node::Output:
      print(out, evaluate(children[0], scope));
      break;
    case Node::If:
      for (size_t i = 0; i < children.size(); i += 2)
        if (evaluate(children[i], scope).isTrue())
          return execute(children[i + 1], scope, out);
      break;
    case Node::For:
      return executeFor(node, scope, out);
    case Node::Set:
      bind(children[0], evaluate(children[1], scope), scope);
      break;
    case Node::Macro:
      assign(scope.variables, node.value, makeMacro(node, scope));
      break;
    default:
      return node.kind == Node::Break ? Flow::Break : Flow::Continue;
    }
    return Flow::Next;
  }

  Flow executeFor(const Node &node, Scope &scope, MarkedText &out) {
    const Node &target = node.children[0], &condition = node.children[2];
    auto inner = std::make_shared<Scope>(&scope);
    Value items = toList(evaluate(node.children[1], scope));
    if (condition.kind != Node::Literal || !condition.value.isTrue()) {
      List kept;
      for (const Value &item : items.asList()) {
        bind(target, item, *inner);
        if (evaluate(condition, *inner).isTrue())
          kept.push_back(item);
      }
      items = Value::list(std::move(kept));
    }
    for (int64_t i = 0; i < std::ssize(items.asList()); ++i) {
      inner->variables.clear();
      inner->variables.emplace_back(loopName, Value::loop(items, i));
      bind(target, items.asList()[i], *inner);
      if (execute(node.children[3], *inner, out) == Flow::Break)
        break;
    }
    inner->variables.clear();
    return items.isTrue() ? Flow::Next : execute(node.children[4], *inner, out);
  }

  void bind(const Node &target, const Value &value, Scope &scope) {
    if (target.kind == Node::Variable)
      return assign(scope.variables, target.value, value);
    if (target.kind == Node::Item) {
      Dict &members = evaluate(target.children[0], scope).asNamespace();
      return assign(members, evaluate(target.children[1], scope), value);
    }
    if (target.kind != Node::Tuple)
      fail("only names and a namespace's attributes can be set");
    Value items = toList(value);
    if (items.asList().size() != target.children.size())
      fail("cannot unpack {} values into {}", items.asList().size(), target.children.size());
    for (size_t i = 0; i < target.children.size(); ++i)
      bind(target.children[i], items.asList()[i], scope);
  }

  /// The scope holds the macro, so the macro must not keep the scope alive.
  Value makeMacro(const Node &macro, Scope &scope) {
    return Value::function([this, &macro, home = scope.weak_from_this()](const Arguments &given) {
      std::shared_ptr<Scope> parent = home.lock();
      if (!parent)
        fail("the macro '{}' is called outside the block that defines it", macro.name());
      std::span parameters(macro.children.data(), macro.children.size() - 1);
      if (given.positional.size() > parameters.size())
        fail("the macro '{}' takes {} arguments", macro.name(), parameters.size());
      auto inner = std::make_shared<Scope>(parent.get());
      for (size_t i = 0; i < parameters.size(); ++i) {
        Value value = given.get(i, parameters[i].name());
        if (!value.isDefined() && i >= given.positional.size())
          value = evaluate(parameters[i].children[0], *inner);
        assign(inner->variables, parameters[i].value, value);
      }
      return evaluate(macro.children.back(), *inner);
    });
  }

  Value evaluate(const Node &node, Scope &scope) {
    Nesting nesting(depth);
    Budget::spend(1);
    auto child = [&](size_t index) { return evaluate(node.children[index], scope); };
    switch (node.kind) {
    case Node::Literal:
      return node.value;
    case Node::Variable:
      return scope.find(node.name());
    case Node::Not:
      return Value::boolean(!child(0).isTrue());
    case Node::And:
    case Node::Or: {
      Value left = child(0);
      return left.isTrue() == (node.kind == Node::And) ? child(1) : left;
    }
    case Node::Conditional:
      return child(child(1).isTrue() ? 0 : 2);
    case Node::Comparison:
      return Value::boolean(compare(node, scope));
    case Node::Capture: {
      MarkedText text;
      execute(node.children[0], *std::make_shared<Scope>(&scope), text);
      return Value::string(std::move(text));
    }
    case Node::List:
    case Node::Tuple:
    case Node::Dict:
      return collect(node, evaluateArguments(node, 0, scope).positional);
    default:
      return apply(node, child(0), scope);
    }
  }

  bool compare(const Node &chain, Scope &scope) {
    Value left = evaluate(chain.children[0], scope);
    for (const Node &link : std::span(chain.children).subspan(1)) {
      Value right = evaluate(link.children[0], scope);
      if (!applyOperator(link.name(), left, right).isTrue())
        return false;
      left = std::move(right);
    }
    return true;
  }

  static Value collect(const Node &node, List items) {
    if (node.kind != Node::Dict)
      return Value::list(std::move(items),
                         node.kind == Node::List ? Value::Kind::List : Value::Kind::Tuple);
    Dict members;
    for (size_t i = 0; i < items.size(); i += 2)
      assign(members, items[i], items[i + 1]);
    return Value::dict(std::move(members));
  }

  Arguments evaluateArguments(const Node &node, size_t first, Scope &scope) {
    Arguments arguments;
    for (const Node &argument : std::span(node.children).subspan(first)) {
      if (argument.kind == Node::Keyword)
        arguments.named.emplace_back(argument.value, evaluate(argument.children[0], scope));
      else
        arguments.positional.push_back(evaluate(argument, scope));
    }
    return arguments;
  }

  /// Any operation on a subject, which is its first child.
  Value apply(const Node &node, const Value &subject, Scope &scope) {
    const Node &source = node.children[0];
    bool needsSubject = node.kind != Node::Filter && node.kind != Node::Test &&
                        !(node.kind == Node::Operator && node.name() == "~");
    if (needsSubject && !subject.isDefined() && source.kind == Node::Variable)
      fail("'{}' is undefined", source.name());
    if (node.kind == Node::Item)
      return getItem(subject, evaluate(node.children[1], scope));
    Arguments rest = evaluateArguments(node, 1, scope);
    switch (node.kind) {
    case Node::Slice:
      return getSlice(subject, rest.get(0), rest.get(1), rest.get(2));
    case Node::Operator:
      return applyOperator(node.name(), subject, rest.get(0));
    case Node::Method:
      return callMethod(node.name(), subject, rest);
    case Node::Filter:
      return applyFilter(node.name(), subject, rest);
    case Node::Test:
      return Value::boolean(applyTest(node.name(), subject, rest));
    default:
      return subject.asFunction()(rest);
    }
  }

  const Value loopName = Value::string("loop");
  std::deque<Dict> namespaces;
  int depth = 0;
};

} // namespace

MarkedText Template::render(const Dict &variables, size_t steps) const {
  Budget budget(steps);
  Interpreter interpreter;
  try {
    return interpreter.run(root, variables);
  } catch (const Refusal &) {
    throw;
  } catch (const Error &error) {
    fail("line {}: {}", interpreter.line, error.what());
  }
}

} // namespace mlxcel::text::jinja
