package script

import (
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// The functions that a rewritten script calls. They are local variables whose
// names no script can spell, so it cannot replace them.
const (
	concatName = "(concat)"
	setName    = "(set)"
	keyName    = "(key)"
	newName    = "(new)"
)

const maxSyntaxDepth = 1000

// A rewriter replaces each construct that allocates by a call that counts the memory:
//
//	a .. b .. c      (concat)(a, b, c)
//	t[k] = v         (set)(t, k, v)
//	{[k] = v}        (new)({[(key)(k)] = v}, 1)
//	function() end   (new)(function() end)
//
// It panics if the script is nested too deeply.
type rewriter struct{ depth int }

// chunk returns a chunk that takes the four functions, and returns the script as a function.
func (w *rewriter) chunk(body []ast.Stmt) []ast.Stmt {
	return []ast.Stmt{
		&ast.LocalAssignStmt{Names: []string{concatName, setName, keyName, newName}, Exprs: []ast.Expr{&ast.Comma3Expr{}}},
		&ast.ReturnStmt{Exprs: []ast.Expr{&ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: w.block(body)}}},
	}
}

func (w *rewriter) descend() (ascend func()) {
	if w.depth++; w.depth > maxSyntaxDepth {
		panic("chunk has too many syntax levels")
	}
	return func() { w.depth-- }
}

func (w *rewriter) block(stmts []ast.Stmt) (rewritten []ast.Stmt) {
	defer w.descend()()
	for _, stmt := range stmts {
		if s, ok := stmt.(*ast.LocalAssignStmt); ok && len(s.Names) == 1 && len(s.Exprs) == 1 {
			if f, ok := s.Exprs[0].(*ast.FunctionExpr); ok {
				// A local function can call itself only if its declaration keeps this form.
				f.Stmts = w.block(f.Stmts)
				rewritten = append(rewritten, s, at(s, &ast.FuncCallStmt{Expr: call(s, newName, name(s, s.Names[0]))}))
				continue
			}
		}
		rewritten = append(rewritten, w.stmt(stmt))
	}
	return rewritten
}

func (w *rewriter) stmt(stmt ast.Stmt) ast.Stmt {
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		return w.assign(s)
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil { // A method.
			target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: &ast.StringExpr{Value: s.Name.Method}})
			s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
		}
		return w.assign(at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}}))
	case *ast.LocalAssignStmt:
		w.list(s.Exprs)
	case *ast.FuncCallStmt:
		w.each(&s.Expr)
	case *ast.DoBlockStmt:
		s.Stmts = w.block(s.Stmts)
	case *ast.WhileStmt:
		w.each(&s.Condition)
		s.Stmts = w.block(s.Stmts)
	case *ast.RepeatStmt:
		w.each(&s.Condition)
		s.Stmts = w.block(s.Stmts)
	case *ast.IfStmt:
		w.each(&s.Condition)
		s.Then, s.Else = w.block(s.Then), w.block(s.Else)
	case *ast.NumberForStmt:
		w.each(&s.Init, &s.Limit, &s.Step)
		for _, bound := range []*ast.Expr{&s.Init, &s.Limit, &s.Step} {
			if *bound != nil { // Lua takes a numeral in a string here, and gopher-lua does not.
				*bound = at(s, &ast.ArithmeticOpExpr{Operator: "+", Lhs: *bound, Rhs: &ast.NumberExpr{Value: "0"}})
			}
		}
		s.Stmts = w.block(s.Stmts)
	case *ast.GenericForStmt:
		w.list(s.Exprs)
		s.Stmts = w.block(s.Stmts)
	case *ast.ReturnStmt:
		w.list(s.Exprs)
	}
	return stmt
}

// assign evaluates everything into new variables before it assigns anything. That
// also keeps gopher-lua from overwriting a variable that it has yet to read, as in a, b = b, a.
func (w *rewriter) assign(s *ast.AssignStmt) ast.Stmt {
	w.list(s.Lhs)
	w.list(s.Rhs)
	values := at(s, &ast.LocalAssignStmt{Exprs: s.Rhs})
	var places, stores []ast.Stmt
	for i, target := range s.Lhs {
		n := strconv.Itoa(i)
		table, key, value := "(table"+n+")", "(key"+n+")", "(value"+n+")"
		values.Names = append(values.Names, value)
		if field, ok := target.(*ast.AttrGetExpr); ok {
			places = append(places, at(s, &ast.LocalAssignStmt{Names: []string{table, key}, Exprs: []ast.Expr{field.Object, field.Key}}))
			stores = append(stores, at(s, &ast.FuncCallStmt{Expr: call(s, setName, name(s, table), name(s, key), name(s, value))}))
		} else {
			stores = append(stores, at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{name(s, value)}}))
		}
	}
	slices.Reverse(stores) // Lua's order.
	return at(s, &ast.DoBlockStmt{Stmts: slices.Concat(places, []ast.Stmt{values}, stores)})
}

func (w *rewriter) list(exprs []ast.Expr) {
	for i := range exprs {
		w.each(&exprs[i])
	}
}

func (w *rewriter) each(exprs ...*ast.Expr) {
	defer w.descend()()
	for _, e := range exprs {
		*e = w.expr(*e)
	}
}

func (w *rewriter) expr(expr ast.Expr) ast.Expr {
	switch e := expr.(type) {
	case *ast.NumberExpr:
		if n, ok := parseNumber(e.Value); ok { // gopher-lua would read 010 as octal.
			e.Value = strconv.FormatFloat(n, 'e', -1, 64)
		}
	case *ast.StringConcatOpExpr:
		var operands []ast.Expr
		for more := true; more; e, more = expr.(*ast.StringConcatOpExpr) {
			operands, expr = append(operands, e.Lhs), e.Rhs
		}
		operands = append(operands, oneValue(expr))
		w.list(operands)
		return call(operands[0], concatName, operands...)
	case *ast.TableExpr:
		return w.table(e)
	case *ast.FunctionExpr:
		e.Stmts = w.block(e.Stmts)
		return call(e, newName, e)
	case *ast.AttrGetExpr:
		w.each(&e.Object, &e.Key)
	case *ast.FuncCallExpr:
		w.each(&e.Func, &e.Receiver)
		w.list(e.Args)
	case *ast.LogicalOpExpr:
		w.each(&e.Lhs, &e.Rhs)
	case *ast.RelationalOpExpr:
		w.each(&e.Lhs, &e.Rhs)
	case *ast.ArithmeticOpExpr:
		w.each(&e.Lhs, &e.Rhs)
	case *ast.UnaryMinusOpExpr:
		w.each(&e.Expr)
	case *ast.UnaryNotOpExpr:
		w.each(&e.Expr)
	case *ast.UnaryLenOpExpr:
		w.each(&e.Expr)
	}
	return expr
}

func (w *rewriter) table(t *ast.TableExpr) ast.Expr {
	var keyed, listed []*ast.Field
	for i, field := range t.Fields {
		w.each(&field.Key, &field.Value)
		if field.Key != nil || i < len(t.Fields)-1 {
			oneValue(field.Value)
		}
		if field.Key == nil {
			listed = append(listed, field)
			continue
		}
		if _, constant := field.Key.(*ast.StringExpr); !constant {
			field.Key = call(t, keyName, field.Key)
		}
		keyed = append(keyed, field)
	}
	if len(listed) >= lua.FieldsPerFlush { // gopher-lua loses items if a key follows a full group of them.
		t.Fields = slices.Concat(keyed, listed)
	}
	return call(t, newName, t, &ast.NumberExpr{Value: strconv.Itoa(len(t.Fields))})
}

// oneValue puts e in parentheses, if it could have several values.
func oneValue(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		e.AdjustRet = true
	case *ast.Comma3Expr:
		e.AdjustRet = true
	}
	return e
}

// at gives a new node the lines of the one that it stands for.
func at[Node ast.PositionHolder](old ast.PositionHolder, node Node) Node {
	node.SetLine(old.Line())
	node.SetLastLine(old.LastLine())
	return node
}

func name(old ast.PositionHolder, variable string) ast.Expr {
	return at(old, &ast.IdentExpr{Value: variable})
}

func call(old ast.PositionHolder, function string, args ...ast.Expr) ast.Expr {
	return at(old, &ast.FuncCallExpr{Func: name(old, function), Args: args, AdjustRet: true})
}
